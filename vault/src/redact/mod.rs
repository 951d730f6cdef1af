//! Taking secrets out of text. [`Redacted`] is the only thing that a session sends to the broker.

mod blank;
mod hidden;
mod layers;
mod secret;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use protocol::REDACTION_MARK;
use protocol::config::ResultLimits;
use protocol::limits::SECRET_BYTES;
use protocol::shape::{self, Json, Shaped};
use protocol::text::prefix;
use serde_json::value::RawValue;

pub(crate) use self::hidden::HiddenFields;
pub(crate) use self::secret::Secret;
use crate::store::Keys;

/// How far a text is read past the place where it is cut, so that a secret that straddles the cut is seen whole.
pub(crate) const OVERLAP_BYTES: usize = 2 * SECRET_BYTES;
/// A shorter secret would be found in ordinary words.
const SHORTEST_RECOGNISED: usize = 8;

/// Knows the secrets that one call has read or derived.
#[derive(Default, Clone)]
pub(crate) struct Redactor(Vec<Arc<Secret>>);

/// JSON that has been through a [`Redactor`], or that holds only numbers and our own words.
pub(crate) struct Redacted(Json);

/// A body as the agent gets it. The notice says what is missing.
pub(crate) struct Shown {
    pub body: Redacted,
    pub notice: Option<String>,
}

/// What is known of a body besides its text.
pub(crate) struct BodyFacts {
    pub is_labelled_json: bool,
    /// How much of the result its other fields take.
    pub reserved_bytes: usize,
    /// How the agent can get less.
    pub advice: &'static str,
}

impl Redactor {
    pub fn add(&mut self, secret: Arc<Secret>) {
        if !self.0.iter().any(|known| Arc::ptr_eq(known, &secret)) {
            self.0.push(secret);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn places_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let find = |view: &[u8]| self.0.iter().flat_map(|secret| secret.places_in(view)).collect();
        blank::whole_words(text, layers::find_under_escapes(text, &find))
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let places = self.places_in(text.as_bytes());
        if places.is_empty() { Cow::Borrowed(text) } else { Cow::Owned(blank::in_text(text, &places)) }
    }

    /// Searches all of `text`, and gives what its first `bytes` bytes become. Marks that shorten those bring
    /// nothing of the rest into view.
    pub fn scrub_start(&self, text: &str, bytes: usize) -> String {
        blank::in_text(prefix(text, bytes), &self.places_in(text.as_bytes()))
    }

    pub fn string(&self, text: &str) -> Redacted {
        Redacted(Json::of(&self.scrub(text)))
    }

    pub fn json(&self, json: Json) -> Redacted {
        let places = self.places_in(json.text().as_bytes());
        Redacted(if places.is_empty() { json } else { blank::in_json(&json, &places) })
    }

    /// Hides, selects, redacts and cuts, in that order. Hiding and selecting go by names that redaction could
    /// change, and a cut before redaction could split a secret.
    pub fn body(&self, text: &str, limits: &ResultLimits, facts: &BodyFacts) -> Shown {
        let hidden = HiddenFields(&limits.hidden);
        let (json, is_text) = match Json::parse(text) {
            Some(json) => (hidden.hide_in_json(json), false),
            None => match hidden.hide_in_text(text, facts.is_labelled_json) {
                Some(text) => (Json::of(&self.scrub(&text)), true),
                None => return Shown::withheld(CANNOT_HIDE.to_owned()),
            },
        };
        let selected = shape::select(json, limits);
        let Some(json) = selected.body else { return Shown::of(selected) };
        let redacted = if is_text { Redacted(json) } else { self.json(json) };
        let shown = redacted.fit(limits, facts.reserved_bytes, facts.advice);
        Shown { notice: selected.notice.or(shown.notice), body: shown.body }
    }
}

const CANNOT_HIDE: &str = "The body is withheld: it may hold one of the preset's `hidden_fields`, and it is not \
    JSON in which that can be hidden. Ask for the whole reply, as JSON.";

/// How much of a text that was broken off may be shown. Its last line may end in the start of a secret, which is
/// too short to be found. That line is dropped whatever it holds, so that the result answers no guess.
pub(crate) fn finished_bytes(text: &str) -> usize {
    let after_last_line_end = text.rfind(['\n', '\r']).map_or(0, |at| at + 1);
    after_last_line_end.max(text.len().saturating_sub(OVERLAP_BYTES))
}

/// Takes the secrets of these names out of what an agent wrote, by fingerprint and so without reading one.
/// It is for the owner's eyes only: sent to the agent, it would confirm guesses.
pub(crate) fn scrub_for_owner(keys: &Keys, is_named: &dyn Fn(&str) -> bool, text: &str) -> String {
    let named = keys.fingerprints.iter().filter(|(name, print)| print.length >= SHORTEST_RECOGNISED && is_named(name));
    let prints: Vec<_> = named.map(|(_, print)| print).collect();
    let find = |view: &[u8]| {
        let mut places = Vec::new();
        for print in &prints {
            let mut sum = 0u8;
            for (index, byte) in view.iter().enumerate() {
                sum = sum.wrapping_add(*byte);
                let Some(start) = (index + 1).checked_sub(print.length) else { continue };
                if sum == print.sum && keys.verifies("fingerprint", &[&view[start..=index]], &print.tag) {
                    places.push(start..index + 1);
                }
                sum = sum.wrapping_sub(view[start]);
            }
        }
        places
    };
    blank::in_text(text, &layers::find_under_escapes(text.as_bytes(), &find))
}

impl Shown {
    pub fn withheld(notice: String) -> Self {
        Self { body: Redacted::null(), notice: Some(notice) }
    }

    pub fn of(shaped: Shaped) -> Self {
        Self { body: shaped.body.map_or_else(Redacted::null, Redacted), notice: shaped.notice }
    }
}

impl Redacted {
    pub fn number(number: i64) -> Self {
        Self(Json::of(&number))
    }

    pub fn null() -> Self {
        Self(Json::of(&()))
    }

    pub fn flag(flag: bool) -> Self {
        Self(Json::of(&flag))
    }

    /// For our own words, and text that has been scrubbed. A second search could only find a short secret in them.
    pub fn clean_text(text: &str) -> Self {
        Self(Json::of(text))
    }

    pub fn array(items: Vec<Self>) -> Self {
        Self(Json::array(items.into_iter().map(|item| item.0)))
    }

    /// Members that are `None` are left out.
    pub fn object<const N: usize>(members: [(&'static str, Option<Self>); N]) -> Self {
        Self(Json::object(members.into_iter().filter_map(|(key, value)| Some((key, value?.0)))))
    }

    /// A tool's result, with a `notice` first if there is anything to say, the presence of a mark included.
    pub fn result<const N: usize>(mut notices: Vec<String>, members: [(&'static str, Option<Self>); N]) -> Self {
        let has_mark = |value: &Self| memchr::memmem::find(value.0.text().as_bytes(), REDACTION_MARK.as_bytes());
        if members.iter().any(|(_, value)| value.as_ref().and_then(has_mark).is_some()) {
            notices.push(REDACTED_NOTICE.to_owned());
        }
        let notice = (!notices.is_empty()).then(|| ("notice", Json::of(&notices.join(" "))));
        let members = members.into_iter().filter_map(|(key, value)| Some((key, value?.0)));
        Self(Json::object(notice.into_iter().chain(members)))
    }

    /// The one exception: a value that the owner agreed to reveal.
    pub fn revealed(secret: &Secret) -> Self {
        Self(Json::of(secret.expose()))
    }

    pub fn fit(self, limits: &ResultLimits, reserved_bytes: usize, advice: &'static str) -> Shown {
        Shown::of(shape::fit(self.0, limits, reserved_bytes, advice))
    }

    pub fn len(&self) -> usize {
        self.0.text().len()
    }

    pub fn into_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.0.into_text()).expect("a `Json` is valid")
    }
}

const REDACTED_NOTICE: &str = "Something was redacted: the mark stands for a secret or a hidden field, not for what \
    the upstream sent.";
