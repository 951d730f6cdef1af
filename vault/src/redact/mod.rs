//! Taking secrets out of text. [`Redacted`] is the only thing that a session sends to the broker.

mod layers;
mod secret;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use protocol::REDACTION_MARK;
use protocol::config::ResultLimits;
use protocol::shape::{self, Json, Shaped};
use serde_json::value::RawValue;

pub(crate) use self::secret::Secret;
use crate::store::Keys;

/// A shorter secret would be found in ordinary words.
const SHORTEST_RECOGNISED: usize = 8;

/// Knows the secrets that one call has read or derived.
#[derive(Default, Clone)]
pub(crate) struct Redactor(Vec<Arc<Secret>>);

/// JSON that has been through a [`Redactor`], or that holds only numbers and our own words.
pub(crate) struct Redacted(Json);

impl Redactor {
    pub fn add(&mut self, secret: Arc<Secret>) {
        if !self.0.iter().any(|known| Arc::ptr_eq(known, &secret)) {
            self.0.push(secret);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        blank_out(text, &|view| self.0.iter().flat_map(|secret| secret.places_in(view)).collect())
    }

    /// For a text that was broken off, and so may end in the first part of a secret.
    pub fn scrub_unfinished(&self, text: &str) -> String {
        let find = |view: &[u8]| {
            let starts = self
                .0
                .iter()
                .filter_map(|secret| secret.start_at_end_of(view))
                .map(|length| view.len() - length..view.len());
            self.0.iter().flat_map(|secret| secret.places_in(view)).chain(starts).collect()
        };
        blank_out(text, &find).into_owned()
    }

    pub fn string(&self, text: &str) -> Redacted {
        Redacted(Json::of(&self.scrub(text)))
    }

    /// An object whose keys come from outside.
    pub fn table<'a>(&self, members: impl Iterator<Item = (&'a str, Redacted)>) -> Redacted {
        Redacted(Json::object(members.map(|(key, value)| (self.scrub(key), value.0))))
    }

    /// JSON if it still is JSON with the secrets out, or else the text.
    pub fn json_or_string(&self, text: &str) -> Redacted {
        let clean = self.scrub(text);
        Redacted(Json::parse(&clean).unwrap_or_else(|| Json::of(&clean)))
    }
}

/// Takes any stored secret out of what an agent wrote, by fingerprint and so without reading one.
/// It is for the owner's eyes only: sent to the agent, it would confirm guesses.
pub(crate) fn scrub_for_owner(keys: Option<&Keys>, text: &str) -> String {
    let Some(keys) = keys else { return text.to_owned() };
    let find = |view: &[u8]| {
        let mut places = Vec::new();
        for print in keys.fingerprints.values().filter(|print| print.length >= SHORTEST_RECOGNISED) {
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
    blank_out(text, &find).into_owned()
}

type Finder<'a> = &'a dyn Fn(&[u8]) -> Vec<Range<usize>>;

fn blank_out<'a>(text: &'a str, find: Finder<'_>) -> Cow<'a, str> {
    let places = layers::find_under_escapes(text.as_bytes(), find);
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    let (mut clean, mut copied) = (String::with_capacity(text.len()), 0);
    for place in places {
        clean.push_str(&text[copied..text.floor_char_boundary(place.start).max(copied)]);
        clean.push_str(REDACTION_MARK);
        copied = text.ceil_char_boundary(place.end);
    }
    Cow::Owned(clean + &text[copied..])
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

    pub fn array(items: Vec<Self>) -> Self {
        Self(Json::array(items.into_iter().map(|item| item.0)))
    }

    pub fn select_in_row(self, limits: &ResultLimits) -> Self {
        Self(limits.select_in_row(self.0))
    }

    /// Members that are `None` are left out.
    pub fn object<const N: usize>(members: [(&'static str, Option<Self>); N]) -> Self {
        Self(Json::object(members.into_iter().filter_map(|(key, value)| Some((key, value?.0)))))
    }

    /// The one exception: a value that the owner agreed to reveal.
    pub fn revealed(secret: &Secret) -> Self {
        Self(Json::of(secret.expose()))
    }

    /// Selecting and cutting come after redaction, so neither can leave part of a secret. Gives the body and a notice.
    pub fn fit(self, limits: &ResultLimits, reserved: usize, advice: &'static str) -> (Self, Option<Self>) {
        let Shaped { body, notice } = shape::fit(self.0, limits, reserved, advice);
        (body.map_or_else(Self::null, Self), notice.map(|notice| Self(Json::of(&notice))))
    }

    pub fn len(&self) -> usize {
        self.0.text().len()
    }

    pub fn into_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.0.into_text()).expect("a `Json` is valid")
    }
}
