//! PostgreSQL's placeholders.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

/// Placeholders, and the quotes and comments in which one does not count.
/// It reads bytes, since Unicode classes would add a millisecond to every start.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let alternatives = [
        // E'…', in which a backslash escapes.
        r"\b[eE]'(?:[^'\\]|\\.)*'",
        // $tag$…$tag$
        r"\$[a-zA-Z_]+\$.*?\$[a-zA-Z_]+\$",
        r"'[^']*'",
        r#""[^"]*""#,
        r"--[^\n]*",
        r"/\*.*?\*/",
        r"\$\$.*?\$\$",
        // A placeholder. Its number is the only group.
        r"\$([0-9]{1,4})",
    ];
    Regex::new(&format!("(?s-u){}", alternatives.join("|"))).expect("a valid pattern")
});

pub(crate) fn highest_placeholder(template: &str) -> usize {
    TOKENS.captures_iter(template.as_bytes()).filter_map(|token| placeholder_number(&token)).max().unwrap_or(0)
}

fn placeholder_number(token: &Captures<'_>) -> Option<usize> {
    str::from_utf8(token.get(1)?.as_bytes()).ok()?.parse().ok()
}

/// `template` with `expressions[0]` for `$1`, and so on.
pub fn with_expressions(template: &str, expressions: &[String]) -> String {
    let replacement = |token: &Captures<'_>| match placeholder_number(token) {
        Some(number) if (1..=expressions.len()).contains(&number) => {
            format!("({})", expressions[number - 1]).into_bytes()
        }
        _ => token[0].to_owned(),
    };
    let replaced = TOKENS.replace_all(template.as_bytes(), replacement).into_owned();
    String::from_utf8(replaced).expect("a placeholder is ASCII")
}
