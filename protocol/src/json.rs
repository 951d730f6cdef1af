//! Valid, compact JSON text, and walking it without building a tree.

use serde::Serialize;
use serde::de::IgnoredAny;

/// Clients' parsers give up somewhere past this.
const DEEPEST: usize = 100;

/// One valid JSON value with no white space between its tokens.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Json(String);

impl Json {
    /// `None` unless `text` is JSON that any client can read.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<IgnoredAny>(text).ok()?;
        let mut compact = String::with_capacity(text.len());
        let mut at = 0;
        let mut depth = 0;
        while let Some(&byte) = text.as_bytes().get(at) {
            let end = if byte == b'"' { string_end(text, at) } else { at + 1 };
            let token = &text[at..end];
            at = end;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'[' | b'{' if depth == DEEPEST => return None,
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth -= 1,
                // Skipping a string does not check that its surrogates pair up.
                b'"' if token.contains('\\') && token.contains("\\u") => drop(string(token)?),
                _ => {}
            }
            compact.push_str(token);
        }
        Some(Self(compact))
    }

    /// For text that was made from a `Json` by putting whole values in place of others.
    pub fn from_edited(text: String) -> Self {
        debug_assert!(serde_json::from_str::<IgnoredAny>(&text).is_ok());
        Self(text)
    }

    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).unwrap_or_else(|_| "null".to_owned()))
    }

    pub fn object<K: AsRef<str>>(members: impl IntoIterator<Item = (K, Self)>) -> Self {
        let mut text = String::from("{");
        for (key, value) in members {
            push_member(&mut text, &Self::of(key.as_ref()).0, &value.0);
        }
        Self(text + "}")
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        let mut text = String::from("[");
        for item in items {
            push_member(&mut text, "", &item.0);
        }
        Self(text + "]")
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn into_text(self) -> String {
        self.0
    }

    pub fn as_string(&self) -> Option<String> {
        string(&self.0)
    }

    /// A string's own text, or else the JSON's.
    pub fn plain_text(&self) -> String {
        self.as_string().unwrap_or_else(|| self.0.clone())
    }

    /// The members of an object with their names, or the items of an array with empty names.
    pub fn entries(&self) -> impl Iterator<Item = (String, Self)> {
        members(&self.0).map(|member| (member.name(), Self(member.value.to_owned())))
    }
}

/// A member of an object, or an item of an array, whose `key` is then empty.
pub struct Member<'a> {
    /// The key as JSON, with its quotes.
    pub key: &'a str,
    pub value: &'a str,
}

impl Member<'_> {
    pub fn name(&self) -> String {
        string(self.key).unwrap_or_default()
    }
}

pub fn is_container(value: &str) -> bool {
    value.starts_with(['{', '['])
}

pub fn string(value: &str) -> Option<String> {
    value.starts_with('"').then(|| serde_json::from_str(value).ok()).flatten()
}

/// The members of `container`, which is part of a [`Json`]. Any other value has none.
pub fn members(container: &str) -> impl Iterator<Item = Member<'_>> {
    members_by(container, |rest| value_end(rest, 0))
}

/// As [`members`]. `length_of` gives the length of the value that a text starts with.
pub fn members_by(container: &str, length_of: impl Fn(&str) -> usize) -> impl Iterator<Item = Member<'_>> {
    let mut at = if is_container(container) { 1 } else { container.len() };
    std::iter::from_fn(move || {
        if at + 1 >= container.len() {
            return None;
        }
        let key = if container.starts_with('{') { &container[at..string_end(container, at)] } else { "" };
        let start = at + key.len() + usize::from(!key.is_empty());
        let end = start + length_of(&container[start..]);
        at = end + 1;
        Some(Member { key, value: &container[start..end] })
    })
}

/// Appends to a container that is still open.
pub fn push_member(text: &mut String, key: &str, value: &str) {
    if !text.ends_with(['{', '[']) {
        text.push(',');
    }
    if !key.is_empty() {
        text.push_str(key);
        text.push(':');
    }
    text.push_str(value);
}

/// Just past the string that opens at `start`.
pub fn string_end(text: &str, start: usize) -> usize {
    let mut at = start + 1;
    while let Some(offset) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        at += offset;
        if text.as_bytes()[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
    text.len()
}

/// The position of the comma or bracket that ends the value at `start`.
pub fn value_end(text: &str, start: usize) -> usize {
    let mut at = start;
    let mut depth = 0;
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => at = string_end(text, at) - 1,
            b'[' | b'{' => depth += 1,
            b',' | b']' | b'}' if depth == 0 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}
