//! Whether a variable, or a line of a settings file, seems to hold a key.

use crate::named_value::{detect, is_placeholder};
use crate::names::{Purpose, is_key_name};

const AROUND_A_VALUE: [char; 6] = [' ', '\t', '"', '\'', ',', ';'];
const NO_SECRETS: [&str; 7] = ["true", "false", "yes", "no", "on", "off", "none"];

/// A short value counts too if its name is clear enough, since dropping it by mistake costs only a `--pass-env`.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_setting = value.len() < 2 || NO_SECRETS.iter().any(|word| value.eq_ignore_ascii_case(word));
    let is_reference_or_list = value.starts_with(['$', '{', '[']);
    (is_key_name(name, Purpose::Withhold) && !is_setting && !is_reference_or_list) || detect(name, value).is_some()
}

/// Whether a line of an INI, TOML or JSON file, or of a shell script, seems to hold a key.
pub fn holds_key(line: &str) -> bool {
    // As in `alias db="PGPASSWORD=… psql"`.
    let assignments = line.split([' ', '\t', '"', '\'']).filter_map(|word| word.split_once('='));
    let mut settings = line.split_once("\":").or(line.split_once('=')).into_iter().chain(assignments);
    settings.any(|(before, after)| sets_a_key(before, after)) || is_secret("", line)
}

fn sets_a_key(before: &str, after: &str) -> bool {
    let name = before.split_whitespace().last().unwrap_or_default().trim_matches(AROUND_A_VALUE);
    let value = after.trim_matches(AROUND_A_VALUE);
    // As in git's `extraHeader = Authorization: Bearer …`.
    let is_header = value.split_once(": ").is_some_and(|(header, value)| is_secret(header, value));
    // As in Codex's `env_key = "OPENAI_API_KEY"`.
    let names_a_variable = value.contains('_') && value.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    is_header || (!names_a_variable && is_secret(name, value) && !is_placeholder(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_from_settings() {
        for line in [
            "//registry.test/:_authToken=abc123",
            "export PGPASSWORD='pw1'",
            "alias db=\"PGPASSWORD=hunter2x psql\"",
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
            "env_key = \"OPENAI_API_KEY\"",
            "# export API_KEY=your-key-here",
            "alias ll='ls -l'",
        ] {
            assert!(!holds_key(line), "{line}");
        }
    }
}
