//! Refusing a GraphQL alias that would carry a field past `hidden_fields` or `response_fields`.
//!
//! Those go by the keys of a reply, and an alias lets the request choose them. A document that can be picked out of the
//! request and parsed is judged exactly. Anything else is searched for text that a more lenient server could read as one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use apollo_parser::cst::{CstNode, Field};
use percent_encoding::percent_decode_str;
use protocol::json::Json;
use protocol::text::clip;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::body::with_ascii_escapes_undone;
use super::graphql_syntax;
use crate::result_limits::{ResultLimits, SelectionNode};

/// A gap this long between two tokens could reach beyond the part of a stream that is searched at once.
const LONGEST_GAP: usize = 32;
const UNREADABLE: &str = "the request names a stored GraphQL document, or encodes one, so its aliases cannot be checked \
    against the preset's `hidden_fields` or `response_fields`. Send the document itself, as `query` in a JSON body";

/// How a document starts, or the JSON that holds one.
static OPENING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\A(?:[{\[#"]|query|mutation|subscription|fragment)"#).expect("it is valid"));
/// A field of a form, plain or multipart, that servers take a document from.
static FORM_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)(?:\A|[&;]|name[ *0-9]*=[ a-z0-9'-]*)[ "\[]*(?:query|operations|extensions)\b"#)
        .expect("it is valid")
});
static HIDES_THE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)persistedQuery|content-transfer-encoding[ :]*(?:base64|quoted)").expect("it is valid")
});
static ESCAPED_GAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\(?:[nrtbf]|u[0-9a-fA-F]{4})").expect("it is valid"));

/// The names that a preset's limits on results go by.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct AliasRules {
    /// `hidden_fields`, which may not be given an alias.
    hidden: Vec<String>,
    /// The keys in `response_fields`, which may not be the alias of another field.
    selected: BTreeSet<String>,
}

/// A search through a text that cannot be parsed, or that comes in parts.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct AliasSearch {
    has_started: bool,
    may_hold_a_document: bool,
    has_brace: bool,
    /// A colon was followed by a comment or a long gap, so any later name may be the one that it belongs to.
    has_open_colon: bool,
}

impl AliasRules {
    pub fn of(limits: &ResultLimits) -> Self {
        let mut selected = BTreeSet::new();
        let mut nodes: Vec<&SelectionNode> = limits.fields.iter().map(|selection| &selection.root).collect();
        while let Some(node) = nodes.pop() {
            selected.extend(node.keys.keys().cloned());
            nodes.extend(node.keys.values().chain(node.each_element.as_deref()));
        }
        Self { hidden: limits.hidden.clone(), selected }
    }

    pub fn is_empty(&self) -> bool {
        self.hidden.is_empty() && self.selected.is_empty()
    }

    /// `query` is a URL's.
    pub fn check_query(&self, query: &str) -> Result<(), String> {
        if self.is_empty() {
            return Ok(());
        }
        // Some servers split at `;` too.
        for pair in query.split('&').chain(query.split(['&', ';'])) {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((key, document)) if key.eq_ignore_ascii_case("query") => self.check_document(&document)?,
                _ => AliasSearch::default().check(self, pair, true)?,
            }
        }
        Ok(())
    }

    /// `content_type` is in lower case.
    pub fn check_body(&self, body: &str, content_type: &str) -> Result<(), String> {
        if self.is_empty() || body.is_empty() {
            return Ok(());
        }
        // One text can be both valid JSON and a form.
        let is_form = is_form(content_type);
        let Some(json) = Json::parse(body).filter(|_| !is_form) else {
            if !is_form && graphql_syntax::parse(body).is_some() {
                return self.check_document(body);
            }
            return AliasSearch::default().check(self, body, is_form);
        };
        if let Some(inner) = json.as_string() {
            return AliasSearch::default().check(self, &inner, false);
        }
        for (key, value) in graphql_syntax::members_of_batch(json) {
            if key.eq_ignore_ascii_case("query") {
                self.check_document(&value.plain_text())?;
            } else if key.eq_ignore_ascii_case("extensions") && HIDES_THE_DOCUMENT.is_match(&decoded(value.text())) {
                return Err(UNREADABLE.to_owned());
            }
        }
        Ok(())
    }

    /// For a field of a multipart form, whose value may be a file that nothing reads.
    pub fn check_form_field(&self, name: &str) -> Result<(), String> {
        if !self.is_empty() && FORM_FIELD.is_match(&decoded(name)) { Err(UNREADABLE.to_owned()) } else { Ok(()) }
    }

    fn check_document(&self, text: &str) -> Result<(), String> {
        let Some(document) = graphql_syntax::parse(text) else {
            return AliasSearch { may_hold_a_document: true, ..AliasSearch::default() }.check(self, text, false);
        };
        for field in document.syntax().descendants().filter_map(Field::cast) {
            let (Some(alias), Some(name)) = (field.alias().and_then(|alias| alias.name()), field.name()) else {
                continue;
            };
            let (alias, name) = (alias.text(), name.text());
            let (alias, name) = (alias.as_str(), name.as_str());
            if self.hides(name) && !self.hides(alias) {
                return Err(format!(
                    "`{name}` is one of the preset's `hidden_fields`, so a GraphQL document may not give it an alias. \
                     Leave the field out"
                ));
            }
            if self.selected.contains(alias) && alias != name {
                return Err(format!(
                    "`{alias}` is a key in the preset's `response_fields`, so a GraphQL document may not make it the alias \
                     of `{}`. Ask for each field by its own name",
                    clip(name, 60)
                ));
            }
        }
        Ok(())
    }

    fn hides(&self, name: &str) -> bool {
        self.hidden.iter().any(|hidden| hidden.eq_ignore_ascii_case(name))
    }
}

impl AliasSearch {
    /// `part` is all of the text, or its next part with the end of the one before.
    pub fn check(&mut self, rules: &AliasRules, part: &str, is_form: bool) -> Result<(), String> {
        if rules.is_empty() || (self.has_started && !self.may_hold_a_document && !is_form) {
            return Ok(());
        }
        let text = decoded(part);
        if !self.has_started {
            let start = text.trim_start_matches(is_gap);
            self.may_hold_a_document |= OPENING.is_match(start);
            // The next part repeats so short a one.
            self.has_started = start.len() >= "subscription".len();
        }
        self.may_hold_a_document |= is_form && FORM_FIELD.is_match(&text);
        if !self.may_hold_a_document {
            return Ok(());
        }
        if HIDES_THE_DOCUMENT.is_match(&text) {
            return Err(UNREADABLE.to_owned());
        }
        self.has_brace |= text.contains('{');
        self.has_open_colon |= text.match_indices(':').any(|(at, _)| next_sign(&text[at + 1..]) == Some('#'));
        match self.first_suspect(rules, &text).filter(|_| self.has_brace) {
            Some(name) => Err(format!(
                "the request may hold a GraphQL alias with `{name}`, which is in the preset's `hidden_fields` or \
                 `response_fields`, and it cannot be parsed to tell. Send a valid document, as `query` in a JSON body of at \
                 most 1 MiB"
            )),
            None => Ok(()),
        }
    }

    fn first_suspect<'a>(&self, rules: &AliasRules, text: &'a str) -> Option<&'a str> {
        let mut start = 0;
        for piece in text.split_inclusive(|character| !is_in_name(character)) {
            let name = piece.trim_end_matches(|character| !is_in_name(character));
            let (before, after) = (&text[..start], &text[start + name.len()..]);
            start += piece.len();
            if name.is_empty() {
                continue;
            }
            let is_aliased =
                rules.hides(name) && (self.has_open_colon || before.trim_end_matches(is_gap).ends_with(':'));
            let is_an_alias = rules.selected.contains(name) && matches!(next_sign(after), Some(':' | '#'));
            if is_aliased || is_an_alias {
                return Some(name);
            }
        }
        None
    }
}

/// `content_type` is in lower case.
pub(super) fn is_form(content_type: &str) -> bool {
    content_type.contains("urlencoded") || content_type.contains("multipart")
}

/// Without the escapes of a form and of JSON, and without the NULs of UTF-16.
fn decoded(text: &str) -> String {
    let text = text.replace('\0', "").replace('+', " ");
    let text = with_ascii_escapes_undone(&percent_decode_str(&text).decode_utf8_lossy()).replace('\0', "");
    ESCAPED_GAP.replace_all(&text, " ").into_owned()
}

/// What GraphQL skips between tokens, and whatever else a lenient server might.
fn is_gap(character: char) -> bool {
    character == ',' || !character.is_ascii_graphic()
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The first character after a gap. A long gap counts as a comment, since either can hide what follows.
fn next_sign(text: &str) -> Option<char> {
    let mut characters = text.chars();
    let sign = characters.by_ref().take(LONGEST_GAP).find(|character| !is_gap(*character));
    sign.or_else(|| characters.next().map(|_| '#'))
}
