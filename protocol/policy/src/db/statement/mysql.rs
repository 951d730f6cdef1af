//! MySQL's and MariaDB's placeholders.

use std::sync::LazyLock;

use regex::Regex;

use super::verb::verb;

/// Placeholders, and the quotes and comments in which one does not count.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:-- |#)[^\n]*|/\*.*?\*/|\?"#)
        .expect("a valid pattern")
});

pub(crate) fn count_placeholders(template: &str) -> usize {
    TOKENS.find_iter(template).filter(|token| token.as_str() == "?").count()
}

/// Whether the statement, by its own words, leaves nothing on its connection.
pub fn looks_stateless(template: &str) -> bool {
    let verbs = ["select", "insert", "update", "delete", "replace", "with", "show", "explain", "describe"];
    // `@name` is a variable that outlives the statement. `@@name` reads a setting.
    let has_user_variable = TOKENS.replace_all(template, "").replace("@@", "").contains('@');
    verbs.contains(&verb(template).as_str()) && !has_user_variable
}
