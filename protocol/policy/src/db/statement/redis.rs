//! Redis templates. The words are fixed before any value goes in, so a value is never more than one argument.

use std::sync::LazyLock;

use regex::{Captures, Regex, bytes};

use protocol::json::Json;

/// The pattern matches bytes, since Unicode classes would slow every start.
static WORDS: LazyLock<bytes::Regex> =
    LazyLock::new(|| bytes::Regex::new(r#"(?-u)"([^"]*)"|'([^']*)'|([^ \t\r\n]+)"#).expect("a valid pattern"));
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$([1-9][0-9]?)").expect("a valid pattern"));

/// Commands that change their connection.
const STATEFUL: [&str; 16] = [
    "asking",
    "auth",
    "client",
    "hello",
    "monitor",
    "multi",
    "psubscribe",
    "psync",
    "quit",
    "readonly",
    "reset",
    "select",
    "ssubscribe",
    "subscribe",
    "sync",
    "watch",
];

pub fn words(template: &str) -> impl Iterator<Item = &str> {
    WORDS.captures_iter(template.as_bytes()).map(|word| {
        let (_, [without_quotes]) = word.extract();
        str::from_utf8(without_quotes).expect("words are parted by ASCII")
    })
}

pub(crate) fn highest_placeholder(template: &str) -> Result<usize, String> {
    if words(template).next().is_none_or(|command| command.contains('$')) {
        return Err("must start with a command, which no parameter may choose".to_owned());
    }
    Ok(PLACEHOLDER.captures_iter(template).filter_map(|place| place[1].parse().ok()).max().unwrap_or(0))
}

pub fn is_stateful(command: &str) -> bool {
    STATEFUL.iter().any(|stateful| stateful.eq_ignore_ascii_case(command))
}

/// The command and its arguments. With no placeholder in the template, the values are appended.
pub fn arguments(template: &str, values: &[Json]) -> Vec<String> {
    let value_for = |placeholder: &Captures<'_>| {
        let number: usize = placeholder[1].parse().expect("the pattern matches one or two digits");
        values.get(number - 1).map(argument_text).unwrap_or_default()
    };
    let mut arguments = Vec::new();
    for word in words(template) {
        arguments.push(PLACEHOLDER.replace_all(word, value_for).into_owned());
    }
    if !PLACEHOLDER.is_match(template) {
        arguments.extend(values.iter().map(argument_text));
    }
    arguments
}

fn argument_text(value: &Json) -> String {
    match value.text() {
        "true" => "1".to_owned(),
        "false" => "0".to_owned(),
        _ => value.plain_text(),
    }
}
