//! Whether a value is a secret, judged by its form and by the name that it is kept under.

use std::sync::LazyLock;

use regex::Regex;

use crate::names::{Purpose, is_key_name, is_setting_name};
use crate::random::is_long_and_random;
use crate::shapes;

const SHORTEST_POSSIBLE: usize = 12;
const SHORTEST_PASSWORD: usize = 9;
const SHORTEST_SIGNATURE: usize = 16;
const PLACEHOLDER_WORDS: [&str; 7] = ["your", "example", "changeme", "placeholder", "redacted", "xxxx", "dummy"];
const HEADER_SCHEMES: [&str; 3] = ["bearer ", "basic ", "token "];

static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r"[a-zA-Z]://[^/:@ ]*:([^/ ]+)@"));
/// A parameter in a URL's query or in a connection string.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| regex(r"[?&; ]([A-Za-z_-]+)=([^&;# ]+)"));
/// The ways in which clients, shells and templates point to a value that is kept elsewhere.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"\$\{.*\}|\$\(.*\)|^\$[A-Za-z_][A-Z0-9_]*$|^\$[a-z]+(_[a-z0-9]+)+$|^%[A-Za-z_]+%$|\{\{|\{(env|file):|^<.*>$|^op://",
    )
});

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("our own patterns are valid")
}

#[derive(Debug, PartialEq)]
pub struct Detected {
    pub kind: &'static str,
    pub confidence: Confidence,
    /// The secret's length in characters.
    pub length: usize,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Confidence {
    /// The value's own form says that it is a secret.
    High,
    /// Only the value's name says so.
    Medium,
}

impl Confidence {
    pub fn word(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Medium => "medium",
        }
    }
}

/// The secret in `value`, which is kept under `name`.
pub fn detect(name: &str, value: &str) -> Option<Detected> {
    let value = value.trim();
    known_key(value)
        .or_else(|| password_in_url(value))
        .or_else(|| secret_parameter(value))
        .or_else(|| secret_by_name(name, value))
}

/// A key anywhere in `value` whose form tells its kind.
pub fn known_key(value: &str) -> Option<Detected> {
    shapes::keys_in(value).find_map(|(label, key)| unless_placeholder(key, label, Confidence::High))
}

/// `value` is where a tool keeps its key, so it is a key whatever its form and length.
pub fn stored_key(value: &str) -> Option<Detected> {
    known_key(value).or_else(|| unless_placeholder(value, "stored credential", Confidence::High))
}

fn password_in_url(value: &str) -> Option<Detected> {
    value.split_once("://")?.1.find('@')?;
    let found = URL_PASSWORD.captures(value)?;
    unless_placeholder(&found[1], "password in a URL", Confidence::High)
}

fn secret_parameter(text: &str) -> Option<Detected> {
    text.find('=')?;
    for parameter in PARAMETER.captures_iter(text) {
        let (_, [name, value]) = parameter.extract();
        if is_signature(name, value)
            && let Some(detected) = unless_placeholder(value, "signed link", Confidence::High)
        {
            return Some(detected);
        }
        let is_password = name.eq_ignore_ascii_case("password") || name.eq_ignore_ascii_case("pwd");
        if (is_password || could_be_secret(name, value))
            && let Some(detected) = possible_secret(value)
        {
            return Some(detected);
        }
    }
    None
}

/// Azure calls a signature `sig`, and others `Signature` or `X-Goog-Signature`. Whoever has the link needs no other key.
fn is_signature(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    (name == "sig" || name.ends_with("signature")) && value.len() >= SHORTEST_SIGNATURE
}

fn secret_by_name(name: &str, value: &str) -> Option<Detected> {
    let lower = value.to_ascii_lowercase();
    let scheme = HEADER_SCHEMES.into_iter().find(|scheme| lower.starts_with(scheme)).unwrap_or_default();
    let credential = &value[scheme.len()..];
    if could_be_secret(name, credential) { possible_secret(credential) } else { None }
}

fn possible_secret(value: &str) -> Option<Detected> {
    unless_placeholder(value, "possible secret", Confidence::Medium)
}

fn unless_placeholder(secret: &str, kind: &'static str, confidence: Confidence) -> Option<Detected> {
    if is_placeholder(secret) { None } else { Some(Detected { kind, confidence, length: secret.chars().count() }) }
}

fn could_be_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_password = name.contains("passw") || name.ends_with("_pwd");
    let shortest = if is_password { SHORTEST_PASSWORD } else { SHORTEST_POSSIBLE };
    let is_number = value.len() < 20 && value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    let is_secret_name = is_key_name(&name, Purpose::Report) && !is_setting_name(&name);
    is_secret_name && value.chars().count() >= shortest && !is_path(value) && !is_url && !is_number
}

pub(crate) fn is_path(value: &str) -> bool {
    let is_relative = ["~/", "./", "../"].iter().any(|start| value.starts_with(start));
    let has_drive_letter = value.get(1..3) == Some(":\\");
    // A base64 key may start with a slash too. It has no dot, and capitals throughout.
    let could_be_base64 = !value.contains('.') && value.chars().filter(char::is_ascii_uppercase).count() >= 5;
    is_relative || has_drive_letter || (value.starts_with('/') && !could_be_base64)
}

/// Judged by the value alone: a real key under the name EXAMPLE_KEY is still a key.
pub fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    // Four letters turn up by chance in about one long token in a thousand.
    let is_meant = |word: &str| word.len() > 4 || !is_long_and_random(value);
    REFERENCE.is_match(value)
        || PLACEHOLDER_WORDS.iter().any(|word| lower.contains(word) && is_meant(word))
        || value.chars().all(|character| value.starts_with(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_alone_makes_a_placeholder() {
        for value in [
            "${GITHUB_TOKEN}",
            "$GITHUB_TOKEN_X",
            "{{ secrets.a }}",
            "<put the key here>",
            "op://vault/item/f",
            "****************",
            "your-token-goes-here",
            "Bearer ${env:TOKEN}",
            "/home/me/key.pem",
            "https://auth.test/x",
            "123456789012345",
            "short",
            "postgres://me:${PW}@db/x",
        ] {
            assert_eq!(detect("API_KEY", value), None, "{value}");
        }
        assert_eq!([detect("PATH", "a1b2c3d4e5f6g7"), detect("AUTH_MODE", "client_credentials")], [None, None]);
        for (name, value) in [
            ("EXAMPLE_KEY", "a1b2c3d4e5f6g7"),
            ("MYSQL_PWD", "hunter2abc"),
            ("DB_PASSWORD", "Xk9$(mQ2vLp8"),
            ("KEY", "918273645546372819091827"),
            ("GH_PAT", "pa$$w0rd-1234567"),
            ("URL", "postgres://me:s3cret@db.example.com/x"),
            ("url", "https://example.com/mcp?api_key=a1b2c3d4e5f6g7"),
            ("AWS_SECRET", "/Kq8WzL2mXpR7vNcB4tYh+Ds"),
            ("dsn", "Server=db;Password=s3cret;"),
        ] {
            assert!(detect(name, value).is_some(), "{value}");
        }
    }
}
