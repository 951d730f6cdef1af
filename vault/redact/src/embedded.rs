//! The secrets inside a secret: the password of a URL or a connection string, a token in JSON or after `Bearer`.

use protocol::json::{is_container, members, string};
use zeroize::Zeroizing;

use crate::layers::percent_decoded;

/// A shorter password would be found in ordinary words.
const SHORTEST_PASSWORD: usize = 6;
/// Under a name such as `auth`, shorter values are words such as `bearer`.
const SHORTEST_NAMED: usize = 8;
const SHORTEST_TOKEN: usize = 20;
const SHORTEST_RANDOM_RUN: usize = 16;
const SHORTEST_IN_HEX: usize = 32;

const PASSWORD_WORDS: [&str; 2] = ["pass", "pwd"];
const KEY_WORDS: [&str; 7] = ["auth", "cookie", "credential", "key", "secret", "sig", "token"];
/// A name that ends so describes a key, and holds none.
const PUBLIC_ENDINGS: [&str; 11] =
    ["id", "uri", "url", "endpoint", "type", "name", "file", "path", "method", "mode", "version"];

type Found = Vec<Zeroizing<String>>;

/// Each is shorter than `text`, and may hold others in its turn.
pub(crate) fn secrets_in(text: &str) -> Found {
    let mut found = Found::new();
    match protocol::json::Json::parse(text).map(|json| Zeroizing::new(json.into_text())) {
        Some(json) if is_container(&json) => in_json(&json, "", &mut found),
        // The lines of a PEM file are pieces already.
        _ if text.contains("-----BEGIN") => {}
        _ => in_text(text, &mut found),
    }
    found.retain(|secret| secret.len() < text.len());
    found.sort_unstable_by(|left, right| left.cmp(right));
    found.dedup();
    found
}

/// `name` is the key under which `value` stands.
fn in_json(value: &str, name: &str, found: &mut Found) {
    if is_container(value) {
        for member in members(value) {
            let name = if value.starts_with('{') { member.name() } else { name.to_owned() };
            in_json(member.value, &name, found);
        }
    } else if let Some(text) = string(value).map(Zeroizing::new) {
        if is_named_secret(name, &text) || (is_token(&text) && !is_public_name(name)) {
            found.push(Zeroizing::new(text.trim().to_owned()));
        } else if !is_public_name(name) {
            found.extend(secrets_in(&text));
        } else {
            text.split_whitespace().for_each(|word| password_of_url(word, found));
        }
    }
}

fn in_text(text: &str, found: &mut Found) {
    for word in text.split_whitespace() {
        password_of_url(word, found);
        let separators: &[char] =
            if word.contains("://") { &['/', ':', '@', '?', '&', '=', '#', ';'] } else { &[':', ',', ';', '"', '\''] };
        for part in word.split(separators) {
            let (name, value) = match part.split_once('=') {
                // Base64 has `=` only at its end.
                Some((name, value)) if is_name(name) && !value.trim_matches('=').is_empty() => (name, value),
                _ => ("", part),
            };
            if is_token(value) && !is_public_name(name) {
                found.push(Zeroizing::new(value.to_owned()));
            }
        }
    }
    for (at, sign) in text.match_indices(['=', ':']) {
        let (before, after) = (text[..at].trim_end(), &text[at + 1..]);
        let name = before.rsplit(|character: char| !is_in_name(character)).next().unwrap_or_default();
        let is_assignment = (sign == "=" || after.starts_with(' ')) && is_name(name);
        let value = assigned_value(after);
        if is_assignment && is_named_secret(name, value) {
            push_with_decoded(value, found);
        }
    }
}

fn password_of_url(word: &str, found: &mut Found) {
    let login = word.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let Some((_, password)) = login.and_then(|(login, _)| login.split_once(':')) else { return };
    // In `postgres://postgres:postgres@host`, the password is a word that any reply may have.
    if password.len() >= SHORTEST_PASSWORD && word.matches(password).count() == 1 {
        push_with_decoded(password, found);
    }
}

fn push_with_decoded(value: &str, found: &mut Found) {
    found.push(Zeroizing::new(value.to_owned()));
    found.extend(percent_decoded(value).map(Zeroizing::new));
}

/// The value that `text` starts with, in quotes or up to the next separator.
fn assigned_value(text: &str) -> &str {
    let text = text.trim_start_matches(' ');
    let quoted = |open: char, close: char| Some(text.strip_prefix(open)?.split_once(close)?.0);
    let plain = || text.split(|character: char| character.is_whitespace() || matches!(character, '&' | ';')).next();
    quoted('"', '"').or_else(|| quoted('\'', '\'')).or_else(|| quoted('{', '}')).or_else(plain).unwrap_or_default()
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let has_one_of = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let length = value.trim().len();
    !is_public_name(name)
        && ((has_one_of(&PASSWORD_WORDS) && length >= SHORTEST_PASSWORD)
            || (has_one_of(&KEY_WORDS) && length >= SHORTEST_NAMED))
}

fn is_public_name(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    PUBLIC_ENDINGS.iter().any(|ending| lower.ends_with(ending))
}

/// A word that a person chose, and no stretch of a random key that happens to stand before a `=`.
fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(is_in_name) && name.bytes().filter(u8::is_ascii_digit).count() <= 1
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}

/// Whether it looks random, unlike a host's or a database's name.
pub(crate) fn is_token(text: &str) -> bool {
    let is_random = |run: &str| {
        let has = |test: fn(&u8) -> bool| run.as_bytes().iter().any(test);
        run.len() >= SHORTEST_RANDOM_RUN && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
    };
    let is_hex = text.len() >= SHORTEST_IN_HEX && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    text.len() >= SHORTEST_TOKEN
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+/=.~".contains(&byte))
        && (is_hex || text.split(['_', '-', '.']).any(is_random))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_is_secret_and_nothing_public() {
        const TOKEN: &str = "ntn_4aB7cD1eF3gH5iJ9kL2mN";
        let cases: [(&str, &[&str]); 18] = [
            ("postgres://app:hunter2@db.example.com:5432/shop-production-2024?sslmode=require", &["hunter2"]),
            ("mysql://app:p%40ss%2Fw0rd@db/shop", &["p%40ss%2Fw0rd", "p@ss/w0rd"]),
            ("redis://:p@ss/w0rd@cache:6379/0", &["p@ss/w0rd"]),
            ("postgres://postgres:postgres@localhost/postgres", &[]),
            ("jdbc:mysql://db/shop?user=app&password=hunter2&ssl=true", &["hunter2"]),
            ("host=db user=app password='two words' dbname=shop", &["two words"]),
            ("Server=db;User Id=app;Pwd={a;b;cde};", &["a;b;cde"]),
            ("https://hooks.example.com/services/T012/B345/ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("https://api.example.com/v1?api_key=abcdefgh&format=json", &["abcdefgh"]),
            ("Bearer ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("ada@example.com:ntn_4aB7cD1eF3gH5iJ9kL2mN", &[TOKEN]),
            ("REGION=eu-west-1\r\nVALUE=ntn_4aB7cD1eF3gH5iJ9kL2mN\r\n", &[TOKEN]),
            (r#"{"a": [{"X-Custom": "ntn_4aB7cD1eF3gH5iJ9kL2mN"}], "Notion-Version": "2022-06-28"}"#, &[TOKEN]),
            (
                r#"{"token_uri": "https://example.com/token", "token_type": "bearer", "password": "a\"bcdef"}"#,
                &["a\"bcdef"],
            ),
            (r#"{"client_id": "4aB7cD1eF3gH5iJ9kL2mN", "url": "amqp://app:hunter2@queue"}"#, &["hunter2"]),
            (TOKEN, &[]),
            ("tok_T3st/9Zq+7xW=k2LmN5pR8", &[]),
            ("aB3:xY7kLm9Q", &[]),
        ];
        for (text, expected) in cases {
            assert_eq!(secrets_in(text).iter().map(|secret| secret.as_str()).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
