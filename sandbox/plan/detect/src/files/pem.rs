//! Private keys in PEM's armour, also inside a quoted string or an indented block.

use std::ops::Range;

/// The smallest keys, of Ed25519, have 64 characters. Code that only names the armour has no such run between its lines.
const SHORTEST_LINE: usize = 40;

/// What stands between each private key's first line and its last.
pub fn private_keys_in(text: &str) -> Vec<Range<usize>> {
    let mut keys = Vec::new();
    for (at, begin) in text.match_indices("-----BEGIN ") {
        let Some((label, rest)) = text[at + begin.len()..].split_once("-----") else { continue };
        let body = rest.split("-----").next().unwrap_or_default();
        let is_base64 = |character: char| character.is_ascii_alphanumeric() || matches!(character, '+' | '/');
        // The key's first line follows the armour, or the few headers of an encrypted key.
        let has_key = body
            .split(|character| !is_base64(character))
            .filter(|run| !run.is_empty())
            .take(24)
            .any(|run| run.len() >= SHORTEST_LINE && run.contains(|character: char| character.is_ascii_digit()));
        if label.contains("PRIVATE KEY") && !label.contains('\n') && has_key {
            keys.push(super::place::range_of(body, text));
        }
    }
    keys
}
