//! Keys that were written into the config itself: in a URL, a fixed header or a server's arguments.
//!
//! They are sent as they stand, and otherwise treated as secrets. Only a value's form and name can tell that it is a key.

use percent_encoding::percent_decode_str;

use crate::names::{Purpose, is_identifier_name, is_key_name};
use crate::random::is_random;

/// What the owner reads in the place of something that may be a key.
pub const NOT_SHOWN: &str = "(not shown)";

/// A shorter key would be found in ordinary words.
const SHORTEST_NAMED: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct InlineKeys(Vec<String>);

impl InlineKeys {
    /// Each key as the config spells it.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Each key as the config spells it, and also as the upstream reads it, with a URL's escapes undone.
    pub fn spellings(&self) -> Vec<String> {
        let mut spellings = self.0.clone();
        spellings.extend(self.iter().map(decoded).filter(|spelling| !self.0.contains(spelling)));
        spellings
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `text` with a mark in the place of each key.
    pub fn hide_in(&self, text: &str) -> String {
        self.iter().fold(text.to_owned(), |text, key| text.replace(key, NOT_SHOWN))
    }

    /// Looks in the URL's login, the segments of its path and the values of its query.
    pub fn find_in_url(&mut self, url: &str) {
        let Some((_, rest)) = url.split_once("://") else { return };
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        let segments: Vec<&str> = address.split('/').collect();
        if let Some((login, _)) = segments[0].rsplit_once('@') {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            self.find_in_value("", user);
            // A short password can be told from other text by the `:` and the `@` around it.
            match password.len() {
                0 => {}
                1..SHORTEST_NAMED => self.add(&format!(":{password}@")),
                _ => self.add(password),
            }
        }
        for pair in segments.windows(2) {
            // `/auth/callback` names no key, so only a segment's own form counts.
            if !is_identifier_name(pair[0]) {
                self.find_in_value("", pair[1]);
            }
        }
        for parameter in query.split(['&', '#']) {
            let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
            self.find_in_value(name, value);
        }
    }

    /// Looks in a header's value, which may start with a word such as `Bearer`.
    pub fn find_in_header(&mut self, name: &str, value: &str) {
        self.find_in_value(name, value.split_whitespace().last().unwrap_or_default());
    }

    /// Looks in `--flag VALUE`, `--flag=VALUE`, `NAME=VALUE`, `Header: VALUE`, a URL, or a word of its own.
    pub fn find_in_arguments(&mut self, arguments: &[String]) {
        let mut flag = "";
        for argument in arguments {
            let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
            let assignment = argument.split_once('=').filter(|(name, value)| is_name(name) && value.len() > 1);
            let (name, value) = assignment.unwrap_or((flag, argument));
            let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start));
            // A package or an image has a scope, a version or a digest.
            let is_package = !is_key_name(name, Purpose::Inline) && value.contains(['/', '@']);
            if value.contains("://") {
                self.find_in_url(value);
            } else if let Some((header, value)) = value.split_once(':').filter(|(name, _)| is_header_of_a_key(name)) {
                self.find_in_header(header, value);
            } else if !is_path && !is_package && !value.starts_with('-') && !value.contains(char::is_whitespace) {
                self.find_in_value(name, value);
            }
            flag = if argument.starts_with('-') && assignment.is_none() { argument } else { "" };
        }
    }

    fn find_in_value(&mut self, name: &str, value: &str) {
        let text = decoded(value);
        let is_announced = is_key_name(name, Purpose::Inline) && text.len() >= SHORTEST_NAMED && !is_setting(&text);
        if is_announced || (is_random(&text) && !is_identifier_name(name)) {
            self.add(value);
        }
    }

    fn add(&mut self, key: &str) {
        if !self.iter().any(|known| known == key) {
            self.0.push(key.to_owned());
            // Longest first, so that no key is cut in two by the mark of another.
            self.0.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn is_header_of_a_key(name: &str) -> bool {
    !name.contains(char::is_whitespace) && is_key_name(name, Purpose::Inline)
}

/// A short word or a reference, as in `--auth interactive` and `--token ${TOKEN}`.
fn is_setting(text: &str) -> bool {
    text.starts_with('$') || (text.len() < 12 && text.bytes().all(|byte| byte.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "q7Lm2XvB9nKp4Zr8Tc1W";

    fn hidden_in_url(url: &str) -> String {
        let mut keys = InlineKeys::default();
        keys.find_in_url(url);
        keys.hide_in(url)
    }

    fn hidden_in_arguments(line: &str) -> String {
        let mut keys = InlineKeys::default();
        keys.find_in_arguments(&line.split('|').map(str::to_owned).collect::<Vec<_>>());
        keys.hide_in(line)
    }

    #[test]
    fn a_key_is_found_in_each_part_of_a_url() {
        for (url, key) in [
            ("https://mcp.test/api/s/KEY/mcp", KEY),
            ("https://mcp.test/KEY", "3f2b8c1e-9a4d-4e7b-b6c5-0d1e2f3a4b5c"),
            ("https://mcp.test/KEY", "bot123456789:AAH-x9Kq2LmZ"),
            ("https://mcp.test/KEY/mcp", "tok_T3st%2F9Zq%2B7xW%3Dk2LmN5pR8"),
            ("https://mcp.test/mcp?profile=work&exaApiKey=KEY", "correct-horse"),
            ("https://mcp.test/mcp?x=KEY&y=1", KEY),
            ("https://mcp.test/mcp?KEY", KEY),
            ("postgres://me:KEY@db.test/shop", "hunter2hunter2"),
            ("https://KEY@git.test/shop", KEY),
        ] {
            assert_eq!(hidden_in_url(&url.replace("KEY", key)), url.replace("KEY", NOT_SHOWN));
        }
        assert_eq!(hidden_in_url("postgres://me:pw@db.test/pw"), "postgres://me(not shown)db.test/pw");
    }

    #[test]
    fn names_and_identifiers_in_a_url_are_no_keys() {
        for url in [
            "https://a1b2c3d4e5f6a7b8c9d0.mcp.test/auth/callback/streamable-http-2025-03-26",
            "https://api.test/client/v4/accounts/023e105f4ecef8ad9ca31a8372d0c353",
            "https://api.test/v1/databases/3f2b8c1e-9a4d-4e7b-b6c5-0d1e2f3a4b5c",
            "https://api.test/modelcontextprotocol/getUserAccountSettings/gpt-4o-mini-2024-07-18",
            "https://mcp.test/mcp?project_ref=q7lm2xvb9nkp4zr8tc1w&read_only=true&auth=optional",
        ] {
            assert_eq!(hidden_in_url(url), url);
        }
    }

    #[test]
    fn a_key_is_found_however_an_argument_gives_it() {
        for line in [
            "--api-key|KEY",
            "--token=KEY|serve",
            "-e|WIKI_TOKEN=KEY",
            "--header|Authorization: Bearer KEY",
            "--header|X-Api-Key:KEY",
            "mcp-remote|https://mcp.test/KEY/mcp",
            "--url=https://mcp.test/mcp?key=KEY",
            "serve|KEY",
        ] {
            assert_eq!(hidden_in_arguments(&line.replace("KEY", KEY)), line.replace("KEY", NOT_SHOWN));
        }
        assert_eq!(hidden_in_arguments("--password|a/b+c=d1e2"), "--password|(not shown)");
    }

    #[test]
    fn paths_packages_and_settings_among_arguments_are_no_keys() {
        for line in [
            "-y|@modelcontextprotocol/server-filesystem|/tmp/q7Lm2XvB9nKp4Zr8Tc1W",
            "run|image@sha256:023e105f4ecef8ad9ca31a8372d0c353",
            "--key|./keys/service.pem|--auth|interactive|--no-auth|--verbose-output",
            "--header|Authorization: Bearer ${WIKI_TOKEN}",
            "--tenant-id|3f2b8c1e-9a4d-4e7b-b6c5-0d1e2f3a4b5c",
        ] {
            assert_eq!(hidden_in_arguments(line), line);
        }
    }
}
