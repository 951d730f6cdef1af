//! What a call sends, as `audit_detail = "full"` keeps it.

use config::audit_fields;
use policy::{Checked, Preset};
use protocol::json::{Json, is_container};
use redact::HiddenFields;

const WITHHELD: &str = "(not kept: it names one of the preset's `hidden_fields`)";

/// One line for each part. Secrets are taken out later, with those of the rest of the row.
pub(crate) fn of(preset: &Preset, checked: &Checked) -> Option<String> {
    let hidden = HiddenFields(&preset.result.hidden);
    let mut lines = Vec::new();
    // A statement that names a hidden column may have its value among the parameters.
    let mut is_withheld = false;
    for (label, text) in audit_fields::contents(checked) {
        let names_one = !hidden.is_empty() && (hidden.is_named_in(&label) || hidden.is_named_in(&text));
        // A bare string may be a form or anything else, in which a field cannot be picked out.
        let text = match Json::parse(&text).filter(|json| is_container(json.text())) {
            _ if is_withheld => WITHHELD.to_owned(),
            _ if !names_one => text,
            Some(json) if !hidden.is_named_in(&label) => hidden.hide_in_json(json).into_text(),
            _ => WITHHELD.to_owned(),
        };
        is_withheld |= names_one && label == "statement";
        lines.push(format!("{label}: {text}"));
    }
    (!lines.is_empty()).then(|| lines.join("\n"))
}
