//! What a client fills in before it starts a server. `run` fills in nothing, so such text cannot move to our config.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use super::known::Client;

/// How most clients open a reference, and how OpenCode does.
const OPENINGS: [&str; 3] = ["${", "{env:", "{file:"];

static BARE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$[[:word:]]").expect("a valid pattern"));
/// A `$NAME` that is a whole word, or a whole part of a URL.
static LONE_VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[ :=])\$([[:word:]]+)($|[ :@/&;])").expect("a valid pattern"));

pub fn has_reference(client: &Client, text: &str) -> bool {
    OPENINGS.iter().any(|opening| text.contains(opening))
        || (client.expands_bare_variables() && BARE_VARIABLE.is_match(text))
}

/// VS Code and Cursor replace a leading `~` in a command and its arguments. Clients read each other's files,
/// so such a word counts as filled in for every client.
pub fn starts_at_home(word: &str) -> bool {
    word == "~" || word.starts_with("~/")
}

/// `text` with each lone `$NAME` that the client fills in written as `${NAME}`, which is never taken for a secret.
/// A `$` inside a word stays, since that is more likely part of a password.
pub fn with_braces<'a>(client: &Client, text: &'a str) -> Cow<'a, str> {
    if client.expands_bare_variables() { LONE_VARIABLE.replace_all(text, "${1}$${${2}}${3}") } else { text.into() }
}
