//! Adding to a result's `notice`. The result stays text, so that its numbers keep their digits.

use protocol::json::Json;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    notice: Option<&'a RawValue>,
}

/// `result` is a JSON object. The sentence goes after what its notice already says.
pub fn append(result: &str, sentence: &str) -> String {
    let existing = serde_json::from_str::<Fields<'_>>(result).ok().and_then(|fields| fields.notice);
    let Some(existing) = existing.map(RawValue::get) else {
        let unclosed = result.strip_suffix('}').unwrap_or(result);
        let comma = if unclosed == "{" { "" } else { "," };
        return format!("{unclosed}{comma}\"notice\":{}}}", Json::of(sentence).text());
    };
    let earlier: String = serde_json::from_str(existing).unwrap_or_default();
    let joined = Json::of(&format!("{earlier} {sentence}"));
    // `existing` borrows from `result`, so its address gives its place there.
    let start = existing.as_ptr().addr() - result.as_ptr().addr();
    let end = start + existing.len();
    [&result[..start], joined.text(), &result[end..]].concat()
}
