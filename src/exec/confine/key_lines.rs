//! Whether a variable, or a line of a settings file, seems to hold a key.

use crate::scan::detect::detect;

/// A short value counts too under a name that has one of these words: dropping it costs only a `--pass-env`.
const SURE_WORDS: [&str; 8] =
    ["password", "passwd", "passphrase", "secret", "token", "apikey", "authtoken", "pgpassword"];
const NO_SECRETS: [&str; 7] = ["true", "false", "yes", "no", "on", "off", "none"];

pub fn is_secret(name: &str, value: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    let last_word = lower.rsplit(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
    let is_sure =
        SURE_WORDS.contains(&last_word) || ["api_key", "_pass", "_pwd"].iter().any(|end| lower.ends_with(end));
    let is_setting = value.len() < 2 || NO_SECRETS.iter().any(|word| value.eq_ignore_ascii_case(word));
    (is_sure && !is_setting && !value.starts_with(['$', '{', '['])) || detect(name, value).is_some()
}

/// Of an INI, TOML or JSON file, or of a shell script.
pub fn holds_key(line: &str) -> bool {
    let bare = |text: &'_ str| text.trim_matches([' ', '\t', '"', '\'', ',', ';']).to_owned();
    let Some((before, after)) = line.split_once("\":").or(line.split_once('=')) else {
        return is_secret("", line);
    };
    let name = bare(before.split_whitespace().last().unwrap_or_default());
    let value = bare(after);
    // As in git's `extraHeader = Authorization: Bearer …`.
    let is_header = value.split_once(": ").is_some_and(|(header, value)| is_secret(header, value));
    is_header || is_secret(&name, &value) || is_secret("", line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_settings() {
        for line in [
            "//registry.test/:_authToken=abc123",
            "export PGPASSWORD='pw1'",
            "  \"id_token\": \"eyJhbGciOi.eyJzdWIi.c2ln\",",
            "\textraHeader = Authorization: Basic dXNlcjpwYXNzd29yZA==",
            "[url \"https://me:s3cret@git.test/\"]",
            "index-url = https://me:s3cret@packages.test/simple",
        ] {
            assert!(holds_key(line), "{line}");
        }
        for line in [
            "//registry.test/:_authToken=${NPM_TOKEN}",
            "export GH_TOKEN=$(gh auth token)",
            "export MAX_THINKING_TOKENS=10000",
            "signingkey = ~/.ssh/id_ed25519.pub",
            "always-auth=true",
            "alias ll='ls -l'",
        ] {
            assert!(!holds_key(line), "{line}");
        }
    }
}
