//! Redis templates. The words are fixed before any value goes in, so a value is never more than one argument.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::shape::Json;

static WORDS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"]*)"|'([^']*)'|([^ \t\r\n]+)"#).expect("a valid pattern"));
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
    WORDS.captures_iter(template).map(|word| word.extract::<1>().1[0])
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
    let text = |value: &Json| {
        value.text().parse::<bool>().map_or_else(|_| super::plain(value), |flag| u8::from(flag).to_string())
    };
    let value_at = |place: &Captures<'_>| {
        place[1].parse::<usize>().ok().and_then(|number| values.get(number - 1)).map(text).unwrap_or_default()
    };
    let appended = if PLACEHOLDER.is_match(template) { &[] } else { values };
    words(template)
        .map(|word| PLACEHOLDER.replace_all(word, value_at).into_owned())
        .chain(appended.iter().map(text))
        .collect()
}
