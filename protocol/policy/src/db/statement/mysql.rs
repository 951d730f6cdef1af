//! MySQL's and MariaDB's placeholders.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::verb::verb;

/// Placeholders, and the quotes and comments in which one does not count.
/// It reads bytes, since Unicode classes would slow every start.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s-u)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:-- |#)[^\n]*|/\*.*?\*/|\?"#)
        .expect("a valid pattern")
});

pub(crate) fn count_placeholders(template: &str) -> usize {
    TOKENS.find_iter(template.as_bytes()).filter(|token| token.as_bytes() == b"?").count()
}

/// Whether the statement, by its own words, leaves nothing on its connection.
pub fn looks_stateless(template: &str) -> bool {
    let verbs = ["select", "insert", "update", "delete", "replace", "with", "show", "explain", "describe"];
    // `@name` is a variable that outlives the statement. `@@name` reads a setting.
    let unquoted = TOKENS.replace_all(template.as_bytes(), b"");
    let has_user_variable = String::from_utf8_lossy(&unquoted).replace("@@", "").contains('@');
    verbs.contains(&verb(template).as_str()) && !has_user_variable
}
