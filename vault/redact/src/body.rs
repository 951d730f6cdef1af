//! A reply's body on its way to the agent.

use protocol::json::{Json, is_container};
use protocol::result_limits::ResultLimits;

use crate::fit::{Shown, fit};
use crate::hidden::HiddenFields;
use crate::list_part;
use crate::part::{self, BodyFacts, Part};
use crate::redacted::Redacted;
use crate::redactor::Redactor;
use crate::select::select;
use crate::wanted_fields;

pub(crate) const CANNOT_HIDE: &str = "The body is withheld: it may hold one of the preset's `hidden_fields`, and it is not \
    JSON in which that can be hidden. Ask for the whole reply, as JSON.";
pub(crate) const CANNOT_SELECT: &str =
    "The body is withheld: the preset has `response_fields`, and it is no JSON object or array.";
const NOTHING_SELECTED: &str = "The body has none of the preset's `response_fields`, and its others are withheld.";
pub const ASK_FOR_LESS: &str = "Ask for less: a smaller page, a filter or fewer fields.";
const FIELDS_IGNORED: &str = "`fields` was ignored: the body is no JSON object or array.";

/// Hides, selects, redacts and cuts, in that order. Hiding and selecting go by names that redaction could change,
/// and a cut before redaction could split a secret. What the agent asks for is taken from the redacted body.
pub fn show_body(text: &str, redactor: &Redactor, limits: &ResultLimits, facts: &BodyFacts) -> Part {
    let hidden = HiddenFields(&limits.hidden);
    let parsed = Json::parse(text);
    let has_fields = parsed.as_ref().is_some_and(|json| is_container(json.text()));
    if limits.fields.is_some() && !has_fields {
        return Shown::withheld(CANNOT_SELECT).into();
    }
    let part = match parsed {
        Some(json) => show_json(hidden.hide_in_json(json), redactor, limits, facts),
        None => match hidden.hide_in_text(text, facts.is_labelled_json) {
            Some(text) if is_never_cut(limits, facts) => fit(redactor.string(&text), limits, 0, ASK_FOR_LESS).into(),
            Some(text) => part::of_text(&redactor.scrub(&text), facts),
            None => return Shown::withheld(CANNOT_HIDE).into(),
        },
    };
    if facts.fields.is_some() && !has_fields { part.with_notice(FIELDS_IGNORED) } else { part }
}

fn show_json(mut json: Json, redactor: &Redactor, limits: &ResultLimits, facts: &BodyFacts) -> Part {
    if let Some(selection) = &limits.fields {
        let was_not_empty = json.text().len() > 2;
        json = select(selection, &json);
        if was_not_empty && json.text().len() == 2 {
            return Part::from(Shown::whole(redactor.json(json))).with_notice(NOTHING_SELECTED);
        }
    }
    let mut json = redactor.json(json).0;
    let mut about_fields = None;
    if let Some(selection) = facts.fields.as_ref().filter(|_| is_container(json.text())) {
        (json, about_fields) = wanted_fields::keep(selection, &json);
    }
    let is_over_the_limit = limits.fields.is_some() && limits.max_bytes.is_some_and(|most| json.text().len() > most);
    let mut part = if is_never_cut(limits, facts) || is_over_the_limit {
        fit(Redacted(json), limits, 0, ASK_FOR_LESS).into()
    } else {
        list_part::of_json(json, facts)
    };
    part.notices.extend(about_fields);
    part
}

/// A preset with `max_response_bytes` gives a body whole or not at all, unless the agent asks for a part.
fn is_never_cut(limits: &ResultLimits, facts: &BodyFacts) -> bool {
    limits.max_bytes.is_some() && facts.offset.is_none()
}
