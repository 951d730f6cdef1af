//! The types of everything that goes to the broker.

use protocol::REDACTION_MARK;
use protocol::json::Json;
use serde_json::value::RawValue;

use crate::secret::Secret;

/// JSON that has been through a `Redactor`, or that holds only numbers and our own words.
#[derive(Clone)]
pub struct Redacted(pub(crate) Json);

/// A body, or a part of one, that has been through a `Redactor`.
pub struct RedactedBytes(pub(crate) Vec<u8>);

impl RedactedBytes {
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn part(&self, range: std::ops::Range<usize>) -> Self {
        Self(self.0[range].to_vec())
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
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

    /// Takes our own words, and text that has been scrubbed, as they are. A second search could only find a short secret in them.
    pub fn clean_text(text: &str) -> Self {
        Self(Json::of(text))
    }

    /// For a typed message, each text in which is our own or has been through a `Redactor`.
    pub fn clean_message(message: &impl serde::Serialize) -> Self {
        Self(Json::of(message))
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
        let has_notice = notices.iter().any(|notice| notice == REDACTED_NOTICE);
        if !has_notice && members.iter().any(|(_, value)| value.as_ref().and_then(has_mark).is_some()) {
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

    pub fn size(&self) -> usize {
        self.0.text().len()
    }

    pub fn text(&self) -> &str {
        self.0.text()
    }

    pub fn into_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.0.into_text()).expect("a `Json` is valid")
    }
}

pub const REDACTED_NOTICE: &str = "Something was redacted: the mark stands for a secret or a hidden field, not for what \
    the upstream sent.";
