//! `hidden_fields`. Names match in any letter case. Where a field cannot be picked out, the data is withheld.

use std::ops::Range;

use protocol::REDACTION_MARK;
use protocol::json::Json;
use protocol::json::{is_container, string, string_end, value_end};

use crate::layers::fully_unescaped;

/// How many levels of JSON inside strings are opened. Below that, a string is hidden from the field's name on.
const DEEPEST_INNER_JSON: usize = 3;

#[derive(Clone, Copy)]
pub struct HiddenFields<'a>(pub &'a [String]);

impl HiddenFields<'_> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(self, name: &str) -> bool {
        self.0.iter().any(|hidden| hidden.eq_ignore_ascii_case(name))
    }

    /// Puts the mark in place of each hidden field's value, at any depth.
    pub fn hide_in_json(self, json: Json) -> Json {
        if self.is_empty() { json } else { self.hide_below(&json, DEEPEST_INNER_JSON) }
    }

    /// Hides fields in a text that is not one JSON value. `None` if it may hold a hidden field that cannot be picked out.
    pub fn hide_in_text(self, text: &str, is_labelled_json: bool) -> Option<String> {
        if self.is_empty() {
            return Some(text.to_owned());
        }
        if let Some(lines) = self.hide_in_json_lines(text) {
            return Some(lines);
        }
        // Damaged JSON may have lost the very name that we look for.
        let looks_like_json = text.trim_start().trim_start_matches('[').trim_start().starts_with(['{', '"']);
        if is_labelled_json || looks_like_json || self.is_named_in(text) { None } else { Some(text.to_owned()) }
    }

    pub fn is_named_in(self, text: &str) -> bool {
        fully_unescaped(text.as_bytes()).is_none_or(|plain| !self.names_in(&plain).is_empty())
    }

    fn hide_in_json_lines(self, text: &str) -> Option<String> {
        let mut clean = String::new();
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let record = Json::parse(line).filter(|json| json.text().starts_with('{'))?;
            clean += self.hide_in_json(record).text();
            clean.push('\n');
        }
        Some(clean)
    }

    /// Goes once from string to string, so that nesting costs nothing.
    fn hide_below(self, json: &Json, levels_left: usize) -> Json {
        let text = json.text();
        let mut clean = String::with_capacity(text.len());
        let mut copied = 0;
        while let Some(offset) = memchr::memchr(b'"', &text.as_bytes()[copied..]) {
            let start = copied + offset;
            let end = string_end(text, start);
            let token = &text[start..end];
            clean.push_str(&text[copied..start]);
            copied = end;
            if !text[end..].starts_with(':') {
                clean.push_str(self.hide_in_string(token, levels_left).as_ref().map_or(token, Json::text));
                continue;
            }
            clean.push_str(token);
            if self.contains(&string(token).unwrap_or_default()) && !text[end..].starts_with(":null") {
                clean.push(':');
                clean.push_str(Json::of(REDACTION_MARK).text());
                copied = value_end(text, end + 1);
            }
        }
        Json::from_edited(clean + &text[copied..])
    }

    /// A string may hold JSON, or a link with the field in its query. `None` if it needs no change.
    fn hide_in_string(self, token: &str, levels_left: usize) -> Option<Json> {
        let may_hold_a_label =
            token.bytes().any(|byte| matches!(byte, b'\\' | b'\'' | b'=' | b':' | b'<' | b'%' | b'&'));
        let text = may_hold_a_label.then(|| string(token)).flatten()?;
        let inner = Json::parse(&text).filter(|inner| is_container(inner.text()) || inner.text().starts_with('"'));
        if let Some(inner) = inner.filter(|_| levels_left > 0) {
            let hidden = self.hide_below(&inner, levels_left - 1);
            return (hidden != inner).then(|| Json::of(hidden.text()));
        }
        let has_label =
            |text: &str| fully_unescaped(text.as_bytes()).is_none_or(|plain| !self.labels_in(&plain).is_empty());
        if !has_label(&text) {
            return None;
        }
        // What stands before the first value is kept, unless that has a label under escapes.
        let first = self.labels_in(text.as_bytes()).into_iter().min_by_key(|label| label.start);
        let before_value =
            first.filter(|label| !has_label(&text[..label.start])).map_or("", |label| &text[..label.end]);
        Some(Json::of(&format!("{before_value}{REDACTION_MARK}")))
    }

    fn names_in(self, text: &[u8]) -> Vec<Range<usize>> {
        let text = text.to_ascii_lowercase();
        let mut places = Vec::new();
        for name in self.0.iter().filter(|name| !name.is_empty()) {
            let name = name.to_ascii_lowercase();
            // A form spells a space as `+`.
            let in_a_form = name.contains(' ').then(|| name.replace(' ', "+"));
            for spelling in [name].into_iter().chain(in_a_form) {
                places.extend(memchr::memmem::find_iter(&text, &spelling).map(|start| start..start + spelling.len()));
            }
        }
        places
    }

    /// Names that a value follows: `name=`, `name:`, `"name":`, `"name"=>` and `<name>`, each with its sign.
    fn labels_in(self, text: &[u8]) -> Vec<Range<usize>> {
        let mut labels = Vec::new();
        for name in self.names_in(text) {
            let is_a_words_end = text[..name.start].last().is_some_and(u8::is_ascii_alphanumeric);
            let rest = &text[name.end..];
            let quoting = rest.iter().take_while(|byte| matches!(byte, b'"' | b'\'' | b'\\')).count();
            let is_a_tag = text[..name.start].ends_with(b"<") && matches!(rest.first(), Some(b'>' | b' '));
            let rest = if is_a_tag { rest } else { rest[quoting..].trim_ascii_start() };
            if is_a_tag || (!is_a_words_end && matches!(rest.first(), Some(b'=' | b':'))) {
                labels.push(name.start..text.len() - rest.len() + 1);
            }
        }
        labels
    }
}
