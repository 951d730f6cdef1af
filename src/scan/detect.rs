//! Whether a value is a secret.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

const SHORTEST_POSSIBLE: usize = 12;
const SHORTEST_PASSWORD: usize = 9;
const SECRET_WORDS: [&str; 7] = ["token", "secret", "key", "password", "passwd", "auth", "credential"];
const PLACEHOLDER_WORDS: [&str; 7] = ["your", "example", "changeme", "placeholder", "redacted", "xxxx", "dummy"];

#[derive(Deserialize)]
struct Patterns {
    kinds: Vec<Kind>,
}

#[derive(Deserialize)]
struct Kind {
    label: String,
    pattern: String,
}

static KINDS: LazyLock<Vec<(String, Regex)>> = LazyLock::new(|| {
    let patterns: Patterns = toml::from_str(include_str!("patterns.toml")).expect("patterns.toml is valid");
    patterns
        .kinds
        .into_iter()
        .map(|kind| (kind.label, regex(&format!("(?:^|[^A-Za-z0-9])({})", kind.pattern.replace(r"\w", "[[:word:]]")))))
        .collect()
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r"[a-zA-Z]://[^/:@ ]*:([^/ ]+)@"));
/// In a URL's query, or in a connection string.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| regex(r"[?&; ]([A-Za-z_-]+)=([^&;# ]+)"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"\$\{.*\}|\$\(.*\)|^\$[A-Za-z_][A-Z0-9_]*$|^%[A-Za-z_]+%$|\{\{|\{(env|file):|^<.*>$|^op://")
});

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("our own patterns are valid")
}

#[derive(Debug, PartialEq)]
pub struct Detected {
    pub kind: &'static str,
    pub is_certain: bool,
    pub length: usize,
}

pub fn detect(name: &str, value: &str) -> Option<Detected> {
    let value = value.trim();
    let found = |kind, is_certain, secret: &str| {
        (!is_placeholder(secret)).then(|| Detected { kind, is_certain, length: secret.chars().count() })
    };
    let known = KINDS
        .iter()
        .find_map(|(label, pattern)| found(label.as_str(), true, pattern.captures(value)?.get(1)?.as_str()));
    let in_url = || found("password in a URL", true, URL_PASSWORD.captures(value)?.get(1)?.as_str());
    let in_parameter = || {
        let is_secret = |name: &str, value: &str| {
            ["password", "pwd"].contains(&name.to_ascii_lowercase().as_str()) || is_possible(name, value)
        };
        PARAMETER
            .captures_iter(value)
            .filter(|pair| is_secret(&pair[1], &pair[2]))
            .find_map(|pair| found("possible secret", false, &pair[2]))
    };
    let credential = ["bearer ", "basic ", "token "]
        .iter()
        .find(|scheme| value.to_ascii_lowercase().starts_with(*scheme))
        .map_or(value, |scheme| &value[scheme.len()..]);
    known
        .or_else(in_url)
        .or_else(in_parameter)
        .or_else(|| found("possible secret", false, credential).filter(|_| is_possible(name, credential)))
}

fn is_possible(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    // `pat` counts only as a word, or PATH would be a secret.
    let is_secret_name = SECRET_WORDS.iter().any(|word| name.replace("author", "").contains(word))
        || name.contains("authoriz")
        || name.split(|sign: char| !sign.is_ascii_alphabetic()).any(|word| matches!(word, "pat" | "pass" | "cookie"))
        || name.ends_with("_pwd");
    let is_setting = ["_mode", "_model", "_layout", "_type", "_method", "_provider", "_name", "_sock", "_region"]
        .iter()
        .any(|ending| name.ends_with(ending));
    let shortest = if name.contains("passw") || name.ends_with("_pwd") { SHORTEST_PASSWORD } else { SHORTEST_POSSIBLE };
    let is_number = value.len() < 20 && value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    // A base64 key may start with a slash too, and has no dot and both cases throughout.
    let is_path = ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || value.get(1..3) == Some(":\\")
        || (value.starts_with('/')
            && (value.contains('.') || value.chars().filter(char::is_ascii_uppercase).count() < 5));
    let is_url = value.starts_with("http://") || value.starts_with("https://");
    is_secret_name && !is_setting && value.chars().count() >= shortest && !is_path && !is_url && !is_number
}

/// Judged by the value alone: a real key under the name EXAMPLE_KEY is still a key.
fn is_placeholder(value: &str) -> bool {
    let lower = value.to_ascii_lowercase();
    REFERENCE.is_match(value)
        || PLACEHOLDER_WORDS.iter().any(|word| lower.contains(word))
        || value.chars().all(|sign| value.starts_with(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pattern_finds_its_kind() {
        let patterns: toml::Table = include_str!("patterns.toml").parse().unwrap();
        for kind in patterns["kinds"].as_array().unwrap() {
            let body: String =
                "A1B2C3D4E5F6G7".chars().cycle().take(kind["length"].as_integer().unwrap() as usize).collect();
            let key = format!("{}{body}", kind["start"].as_str().unwrap());
            assert_eq!(detect("anything", &format!("Bearer {key}")).map(|found| found.kind), kind["label"].as_str());
            assert_eq!(detect("anything", kind["start"].as_str().unwrap()), None);
        }
    }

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
