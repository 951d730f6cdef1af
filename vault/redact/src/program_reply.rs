//! The head of a reply to a program, and a body that was read whole. What holds nothing to take out stays as it came.

use protocol::json::{Json, is_container};
use protocol::program::ReplyHead;
use protocol::result_limits::ResultLimits;

use crate::blank::Fill;
use crate::body::{CANNOT_HIDE, CANNOT_SELECT};
use crate::hidden::HiddenFields;
use crate::redacted::{Redacted, RedactedBytes};
use crate::redactor::Redactor;
use crate::select::select;

pub struct RedactedHead(ReplyHead);

impl RedactedHead {
    pub fn into_message(self) -> Redacted {
        Redacted::clean_message(&self.0)
    }
}

/// A header with a secret in its name is left out.
pub fn head_for_program<'a>(
    status: u16,
    headers: impl Iterator<Item = (&'a str, &'a [u8])>,
    length: Option<u64>,
    redactor: &Redactor,
    hidden: HiddenFields<'_>,
) -> RedactedHead {
    let mut clean = Vec::new();
    for (name, value) in headers.filter(|(name, _)| !redactor.is_in_any_case_in(name.as_bytes())) {
        let mut value: String = redactor.bytes(value, Fill::Mark).into_iter().map(char::from).collect();
        if !hidden.is_empty() {
            let member = hidden.hide_in_json(Json::object([(name, Json::of(&value))]));
            value = member.entries().map(|(_, value)| value.plain_text()).collect();
        }
        clean.push((name.to_owned(), value));
    }
    RedactedHead(ReplyHead { status, headers: clean, length })
}

/// Hides, selects and redacts, in that order. The error says why the body is withheld.
pub fn whole_body_for_program(
    body: &[u8],
    is_labelled_json: bool,
    redactor: &Redactor,
    limits: &ResultLimits,
) -> Result<RedactedBytes, &'static str> {
    let hidden = HiddenFields(&limits.hidden);
    if body.is_empty() || (!limits.looks_at_fields() && redactor.places_in_bytes(body).is_empty()) {
        return Ok(RedactedBytes(body.to_vec()));
    }
    let text = String::from_utf8_lossy(body);
    let parsed = Json::parse(text.trim_start_matches('\u{feff}'));
    if limits.fields.is_some() && !parsed.as_ref().is_some_and(|json| is_container(json.text())) {
        return Err(CANNOT_SELECT);
    }
    let Some(json) = parsed else {
        let shown = hidden.hide_in_text(&text, is_labelled_json).ok_or(CANNOT_HIDE)?;
        return Ok(RedactedBytes(redactor.bytes(if shown == text { body } else { shown.as_bytes() }, Fill::Mark)));
    };
    let mut shown = hidden.hide_in_json(json.clone());
    if let Some(selection) = &limits.fields {
        shown = select(selection, &shown);
    }
    let shown = redactor.json(shown).0;
    // The body as it came has its white space, in which a secret may be found that the compact one does not show.
    Ok(RedactedBytes(if shown == json { redactor.bytes(body, Fill::Mark) } else { shown.into_text().into_bytes() }))
}
