//! Telling by its first words whether a text that cannot be parsed, or that comes in parts, may be a GraphQL document.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

/// A gap this long between two tokens could reach beyond the part of a stream that is searched at once.
pub(super) const MAX_GAP: usize = 32;
const OPENING_BYTES: usize = 64;

// These patterns read text in which each gap is one space, and `#` stands for whatever is out of sight.
static OPERATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\A(?:\{ ?(?:[.#]|\w+ ?[:({}@.#]|\w+ \w)|(?:query|mutation|subscription) ?\w* ?[{(@#]|fragment \w+ ?(?:on\b|o?#))",
    )
});
/// A comment, a description or a part of a schema, any of which can stand before an operation.
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"\A(?:[a-z]{0,12} ?#|\\?"|(?:schema|extend|directive|scalar|type|interface|union|enum|input) ?[{@\w])"#)
});
static JSON_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?i)["']query\\*["']|\bquery:"#));
static BEFORE_JSON_STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\A[ :\[]*(?:\\*["']|([#/]))"#));
/// A field of a form, plain or multipart, that servers take a document from.
static FORM_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)(?:\A|[&;]|(\bname[ *0-9]*=[ a-z0-9'-]*))[ "\[]*(?:(query)|operations|extensions)\b"#)
});

/// The first words of a body, without its comments.
#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Opening {
    words: String,
    is_in_comment: bool,
}

impl Opening {
    pub fn extend(&mut self, bytes: &[u8]) {
        // UTF-16 has a NUL beside each letter.
        for character in bytes.iter().filter(|byte| **byte != 0).map(|byte| char::from(*byte)) {
            if self.words.ends_with('#') {
                return;
            }
            self.is_in_comment = character == '#' || (self.is_in_comment && !matches!(character, '\r' | '\n'));
            push_word_character(&mut self.words, if self.is_in_comment { ' ' } else { character });
            if self.words.len() >= OPENING_BYTES {
                self.words.push('#');
            }
        }
    }

    pub fn is_of_a_document(&self) -> bool {
        OPERATION.is_match(&self.words)
    }

    /// Lenient parsers take a comment before the value.
    pub fn is_of_json(&self) -> bool {
        self.words.starts_with(['{', '[', '"', '/'])
    }
}

/// `value` is the value of a field named `query`, which many search APIs have too.
pub(super) fn may_be_a_document(value: &str) -> bool {
    opens_a_document(&first_words(value))
}

/// Whether a `query` at any depth may be a document. The escapes in `json` are undone, but for those of quotes.
pub(super) fn json_may_hold_a_document(json: &str) -> bool {
    JSON_KEY.find_iter(json).any(|key| {
        let words = first_words(&json[key.end()..]);
        let Some(before) = BEFORE_JSON_STRING.captures(&words) else { return false };
        let (is_out_of_sight, value) = (before.get(1).is_some(), &words[before[0].len()..]);
        is_out_of_sight || (!value.starts_with('"') && opens_a_document(value))
    })
}

/// `form` is decoded, and may be a field's name alone.
pub(super) fn has_graphql_field(form: &str) -> bool {
    FORM_FIELD.is_match(form)
}

/// Whether a `query` in the decoded `form` may be a document.
pub(super) fn form_may_hold_a_document(form: &str) -> bool {
    FORM_FIELD.captures_iter(form).filter(|field| field.get(2).is_some()).any(|field| {
        let rest = &form[field.get(0).map_or(0, |name| name.end())..];
        if field.get(1).is_none() {
            let words = first_words(rest);
            return words.split_once('=').map_or(words.ends_with('#'), |(_, value)| opens_a_document(value));
        }
        // Further headers of the part could put its value out of sight.
        const END_OF_HEADERS: &str = "\r\n\r\n";
        let rest = rest.strip_prefix('"').unwrap_or(rest);
        rest.strip_prefix(END_OF_HEADERS).map_or(!END_OF_HEADERS.starts_with(rest), may_be_a_document)
    })
}

/// What GraphQL skips between tokens, and whatever else a lenient server might.
pub(super) fn is_gap(character: char) -> bool {
    character == ',' || !character.is_ascii_graphic()
}

fn opens_a_document(words: &str) -> bool {
    OPERATION.is_match(words.trim_start()) || PREAMBLE.is_match(words.trim_start())
}

fn first_words(text: &str) -> String {
    let (mut words, mut characters) = (String::new(), text.chars());
    characters.by_ref().take(MAX_GAP).for_each(|character| push_word_character(&mut words, character));
    words.extend(characters.next().map(|_| '#'));
    words
}

fn push_word_character(words: &mut String, character: char) {
    if !is_gap(character) {
        words.push(character);
    } else if !words.is_empty() && !words.ends_with(' ') {
        words.push(' ');
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("it is valid")
}
