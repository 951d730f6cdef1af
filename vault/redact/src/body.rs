//! A reply's body on its way to the agent.

use policy::{ResultLimits, Selection};
use protocol::json::{Json, is_container, members};
use protocol::text::{clip, some_of};

use crate::fit::{Shown, fit};
use crate::hidden::HiddenFields;
use crate::list_part;
use crate::part::{self, BodyFacts, Part};
use crate::redacted::Redacted;
use crate::redactor::Redactor;
use crate::select::{select, select_through_lists};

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
        let had_members = json.text().len() > 2;
        json = select(selection, &json);
        if had_members && json.text().len() == 2 {
            return Part::from(Shown::whole(redactor.json(json))).with_notice(NOTHING_SELECTED);
        }
    }
    let mut json = redactor.json(json).0;
    if let Some(selection) = facts.fields.as_ref().filter(|_| is_container(json.text())) {
        match keep_fields(selection, &json) {
            Ok(kept) => json = kept,
            Err(notice) => return Shown::withheld(notice).into(),
        }
    }
    let is_over_the_limit = limits.fields.is_some() && limits.max_bytes.is_some_and(|most| json.text().len() > most);
    if is_never_cut(limits, facts) || is_over_the_limit {
        return fit(Redacted(json), limits, 0, ASK_FOR_LESS).into();
    }
    list_part::of_json(json, facts)
}

/// A preset with `max_response_bytes` gives a body whole or not at all, unless the agent asks for a part.
fn is_never_cut(limits: &ResultLimits, facts: &BodyFacts) -> bool {
    limits.max_bytes.is_some() && facts.offset.is_none()
}

/// A list of empty objects would look like an answer, so the error says which fields there are.
fn keep_fields(selection: &Selection, json: &Json) -> Result<Json, String> {
    let kept = select_through_lists(selection, json);
    let mut first = json.text();
    while first.starts_with('[') {
        first = members(first).next().map_or("", |item| item.value);
    }
    if kept.text().contains(':') || !first.starts_with("{\"") {
        return Ok(kept);
    }
    let names = some_of(members(first).map(|member| clip(&member.name(), 40)), 40);
    Err(format!("The body is not shown: it has none of `fields`. It has: {names}."))
}
