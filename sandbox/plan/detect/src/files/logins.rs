//! Passwords that are known by where they stand: in a URL, in netrc and its like, or alone in a file.

use std::ops::Range;

use super::format::Format;
use super::place::range_of;
use crate::named_value::is_placeholder;
use crate::names::{Purpose, is_key_name};
use crate::random::is_token;

const QUOTES: [char; 2] = ['"', '\''];

pub(super) fn in_urls(text: &str) -> Vec<Range<usize>> {
    let mut keys = Vec::new();
    for (at, mark) in text.match_indices("://") {
        let ends_url = |character: char| character.is_whitespace() || "\"'<>".contains(character);
        let until_next_url = text[at + mark.len()..].split("://").next().unwrap_or_default();
        let Some(login) = until_next_url.split(ends_url).next().and_then(login_of) else { continue };
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if is_token(user) {
            keys.push(range_of(user, text));
        }
        if !password.is_empty() && !is_placeholder(password) {
            keys.push(range_of(password, text));
        }
    }
    keys
}

/// `address` is a URL without its scheme. People leave an `@` or a `/` in a password unescaped.
fn login_of(address: &str) -> Option<&str> {
    let authority = address.split('/').next()?;
    if let Some((login, _)) = authority.rsplit_once('@') {
        return Some(login);
    }
    let (_, after_colon) = authority.rsplit_once(':')?;
    let is_port = after_colon.bytes().all(|byte| byte.is_ascii_digit()) || after_colon.contains([']', '$']);
    address.split_once('@').map(|(login, _)| login).filter(|_| !is_port)
}

pub(super) fn by_position(text: &str, format: Format) -> Vec<Range<usize>> {
    let passwords = match format {
        Format::Words => after_their_names(text),
        Format::Pgpass => text.lines().filter_map(|line| line.splitn(5, ':').nth(4)).collect(),
        Format::Secrets => alone(text).into_iter().chain(alone_in_lines(text)).collect(),
        Format::Shell | Format::Settings => Vec::new(),
    };
    let real = passwords.into_iter().filter(|password| !password.is_empty() && !is_placeholder(password));
    real.map(|password| range_of(password, text)).collect()
}

fn after_their_names(text: &str) -> Vec<&str> {
    let mut passwords = Vec::new();
    for word in text.split_whitespace() {
        let name = word.trim_matches(QUOTES).trim_start_matches('-');
        let rest = text[range_of(word, text).end..].trim_start().trim_start_matches("= ");
        let value = match rest.strip_prefix('"').and_then(|quoted| super::assignments::until_quote(quoted, "\"")) {
            Some(quoted) => quoted,
            None => rest.split(char::is_whitespace).next().unwrap_or(rest),
        };
        if is_key_name(name, Purpose::Withhold) || name == "account" || name.ends_with("_auth") {
            passwords.push(value);
        } else if matches!(name, "u" | "user" | "proxy-user") {
            passwords.extend(value.split_once(':').map(|(_, password)| password));
        }
    }
    passwords
}

/// Random words with a line to themselves, as in a list of keys or below a comment. A certificate has such lines too.
fn alone_in_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_armour = false;
    text.lines().map(str::trim).filter(move |line| {
        is_in_armour = (is_in_armour || line.contains("-----BEGIN")) && !line.contains("-----END");
        !is_in_armour && is_token(line) && !line.trim_end_matches('=').contains('=')
    })
}

/// The file's only word, as in Rails' `master.key`. Base64 has `=` only at its end.
fn alone(text: &str) -> Option<&str> {
    let word = text.trim();
    let has_structure = word.trim_end_matches('=').contains(['=', '{', '[', '<']) || word.contains("://");
    (!has_structure && !word.contains(char::is_whitespace) && !word.starts_with('#') && !word.ends_with('='))
        .then_some(word)
        .or_else(|| is_token(word).then_some(word).filter(|_| !has_structure))
}
