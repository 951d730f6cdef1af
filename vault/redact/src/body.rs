//! A reply's body on its way to the agent.

use policy::ResultLimits;
use protocol::json::{Json, is_container};

use crate::fit::{Shown, fit};
use crate::hidden::HiddenFields;
use crate::redactor::Redactor;
use crate::select::select;

pub(crate) const CANNOT_HIDE: &str = "The body is withheld: it may hold one of the preset's `hidden_fields`, and it is not \
    JSON in which that can be hidden. Ask for the whole reply, as JSON.";
pub(crate) const CANNOT_SELECT: &str =
    "The body is withheld: the preset has `response_fields`, and it is no JSON object or array.";
const NOTHING_SELECTED: &str = "The body has none of the preset's `response_fields`, and its others are withheld.";

/// What is known of a body besides its text.
pub struct BodyFacts {
    pub is_labelled_json: bool,
    /// How much of the result its other fields take.
    pub reserved_bytes: usize,
    /// How the agent can get less.
    pub advice: &'static str,
}

/// Hides, selects, redacts and cuts, in that order. Hiding and selecting go by names that redaction could change,
/// and a cut before redaction could split a secret.
pub fn show_body(text: &str, redactor: &Redactor, limits: &ResultLimits, facts: &BodyFacts) -> Shown {
    let hidden = HiddenFields(&limits.hidden);
    let parsed = Json::parse(text);
    if limits.fields.is_some() && !parsed.as_ref().is_some_and(|json| is_container(json.text())) {
        return Shown::withheld(CANNOT_SELECT);
    }
    let Some(json) = parsed else {
        return match hidden.hide_in_text(text, facts.is_labelled_json) {
            Some(text) => fit(redactor.string(&text), limits, facts.reserved_bytes, facts.advice),
            None => Shown::withheld(CANNOT_HIDE),
        };
    };
    let mut json = hidden.hide_in_json(json);
    if let Some(selection) = &limits.fields {
        let had_members = json.text().len() > 2;
        json = select(selection, &json);
        if had_members && json.text().len() == 2 {
            return Shown { body: redactor.json(json), notice: Some(NOTHING_SELECTED.to_owned()) };
        }
    }
    fit(redactor.json(json), limits, facts.reserved_bytes, facts.advice)
}
