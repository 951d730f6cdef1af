//! Refusing a GraphQL alias that would carry a field past `hidden_fields` or `response_fields`.
//!
//! Both settings go by the keys of a reply, and an alias lets the request choose the keys. A document that can be
//! picked out of the request and parsed is judged exactly. Anything else is searched for text that a more lenient
//! server could read as one, if it may be GraphQL at all: an ordinary upload can hold any text.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use apollo_parser::cst::{CstNode, Field};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use protocol::json::Json;
use protocol::result_limits::{ResultLimits, SelectionNode};
use protocol::text::clip;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::body::with_ascii_escapes_undone;
use super::graphql_opening::{self, MAX_GAP, Opening, is_gap};
use super::graphql_syntax;

const UNREADABLE: &str = "the request names a stored GraphQL document, or encodes one, so its aliases cannot be checked \
    against the preset's `hidden_fields` or `response_fields`. Send the document itself, as `query` in a JSON body";

static PERSISTED_QUERY_KEY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i-u)["']persistedQuery\\*["']"#).expect("it is valid"));
static HIDES_THE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)persistedQuery|content-transfer-encoding[ :]*(?:base64|quoted)").expect("it is valid")
});
static ESCAPED_GAP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\(?:[nrtbf]|u[0-9a-fA-F]{4})").expect("it is valid"));

/// The names that a preset's limits on results go by.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AliasRules {
    /// `hidden_fields`, which may not be given an alias.
    hidden: Vec<String>,
    /// The keys in `response_fields`, which may not be the alias of another field.
    selected: BTreeSet<String>,
    /// The preset or the request names GraphQL, so a body that cannot be read is refused.
    expects_graphql: bool,
}

/// A search through a text that cannot be parsed, or that comes in parts.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct AliasSearch {
    opening: Opening,
    has_graphql_field: bool,
    may_hold_a_document: bool,
    has_brace: bool,
    /// A colon was followed by a comment or a long gap, so any later name may be the field that the colon's alias
    /// stands for.
    has_open_colon: bool,
}

impl AliasRules {
    pub fn of(limits: &ResultLimits, expects_graphql: bool) -> Self {
        let mut selected = BTreeSet::new();
        let mut nodes: Vec<&SelectionNode> = limits.fields.iter().map(|selection| &selection.root).collect();
        while let Some(node) = nodes.pop() {
            selected.extend(node.keys.keys().cloned());
            nodes.extend(node.keys.values().chain(node.each_element.as_deref()));
        }
        Self { hidden: limits.hidden.clone(), selected, expects_graphql }
    }

    /// The rules for a request with this URL, path or content type.
    pub fn given(&self, label: &str) -> Self {
        let label = decoded(label).to_ascii_lowercase();
        let names_graphql = label.contains("graphql") || label.split(['/', '.']).any(|word| word == "gql");
        Self { expects_graphql: self.expects_graphql || names_graphql, ..self.clone() }
    }

    pub fn must_read_every_body(&self) -> bool {
        self.expects_graphql && !self.is_empty()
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
                _ => self.search(&decoded(pair), true)?,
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
            return self.search(body, is_form);
        };
        if let Some(inner) = json.as_string() {
            return self.search(&inner, false);
        }
        for (key, value) in graphql_syntax::members_of_batch(json) {
            if key.eq_ignore_ascii_case("query") {
                self.check_document(&value.plain_text())?;
                if value.text().starts_with('[') {
                    value.entries().try_for_each(|(_, item)| self.check_document(&item.plain_text()))?;
                }
            } else if key.eq_ignore_ascii_case("extensions") && HIDES_THE_DOCUMENT.is_match(&decoded(value.text())) {
                return Err(UNREADABLE.to_owned());
            }
        }
        Ok(())
    }

    /// Checks a field of a multipart form. A file has no `value`, since no check reads a file.
    pub fn check_form_field(&self, name: &str, value: Option<&str>) -> Result<(), String> {
        if self.is_empty() || !graphql_opening::has_graphql_field(&decoded(name)) {
            return Ok(());
        }
        match value.filter(|_| !self.expects_graphql) {
            Some(value) => self.search(&format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)), true),
            None => Err(UNREADABLE.to_owned()),
        }
    }

    fn search(&self, text: &str, is_form: bool) -> Result<(), String> {
        AliasSearch::default().check(self, text, text.as_bytes(), is_form)
    }

    fn check_document(&self, text: &str) -> Result<(), String> {
        let Some(document) = graphql_syntax::parse(text) else {
            if !self.expects_graphql && !graphql_opening::may_be_a_document(text) {
                return Ok(());
            }
            return AliasSearch { may_hold_a_document: true, ..AliasSearch::default() }.check(self, text, &[], false);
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
    /// `fresh` is the whole text or its next part. `window` is `fresh` with the end of the part before in front of it.
    pub fn check(&mut self, rules: &AliasRules, window: &str, fresh: &[u8], is_form: bool) -> Result<(), String> {
        if rules.is_empty() {
            return Ok(());
        }
        self.opening.extend(fresh);
        self.may_hold_a_document |= (rules.expects_graphql && !is_form) || self.opening.is_of_a_document();
        if !(self.may_hold_a_document || is_form || self.opening.is_of_json()) {
            return Ok(());
        }
        let text = decoded(window);
        self.has_graphql_field |= is_form && graphql_opening::has_graphql_field(&text);
        // A form's `operations` and `extensions` are JSON.
        let has_json = self.opening.is_of_json() || self.has_graphql_field;
        self.may_hold_a_document = self.may_hold_a_document
            || (has_json && (rules.expects_graphql || graphql_opening::json_may_hold_a_document(&text)))
            || (is_form && graphql_opening::form_may_hold_a_document(&text));
        let hides_the_document = if self.may_hold_a_document || self.has_graphql_field {
            HIDES_THE_DOCUMENT.is_match(&text)
        } else {
            has_json && PERSISTED_QUERY_KEY.is_match(&text)
        };
        if hides_the_document {
            return Err(UNREADABLE.to_owned());
        }
        if !self.may_hold_a_document {
            return Ok(());
        }
        self.has_brace |= text.contains('{');
        self.has_open_colon |= text.match_indices(':').any(|(at, _)| next_character(&text[at + 1..]) == Some('#'));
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
            let is_an_alias = rules.selected.contains(name) && matches!(next_character(after), Some(':' | '#'));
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

/// `text` without the escapes of a form and of JSON, and without the NULs of UTF-16. A quote inside a string stays
/// escaped.
fn decoded(text: &str) -> String {
    let text = text.replace('\0', "").replace('+', " ").replace("\\u0022", "\\\"");
    let text = with_ascii_escapes_undone(&percent_decode_str(&text).decode_utf8_lossy()).replace('\0', "");
    ESCAPED_GAP.replace_all(&text, " ").into_owned()
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The first character after a gap. A long gap counts as a comment, since either can hide what follows.
fn next_character(text: &str) -> Option<char> {
    let mut characters = text.chars();
    let next = characters.by_ref().take(MAX_GAP).find(|character| !is_gap(*character));
    next.or_else(|| characters.next().map(|_| '#'))
}
