//! The forms of tools' files, and the keys in each.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use clients::document::{self, Format};
use clients::source::children;
use detect::{Detected, detect, known_key, looks_like_a_key, stored_key};
use plan::git::{self, Item};
use regex::Regex;
use serde_json::Value;

use super::stored::StoredKey;
use super::{advice, netrc};

const SHORTEST_TOKEN: usize = 20;

/// `name = value` or `name: value`. npm puts a registry's address before the name.
static SETTING: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"^"?(?:(?<registry>//[^=\s]*):)?(?<name>[[:word:]-]+)"?\s*[=:]\s*(?<value>.*)$"#));
static FINAL_COMMENT: LazyLock<Regex> = LazyLock::new(|| regex(r"\s+[#;].*"));
static URL_LOGIN: LazyLock<Regex> = LazyLock::new(|| regex(r"://(?<user>[^:/]*):(?<password>.*)@"));
/// An http or https URL whose login is only a user.
static URL_USER: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)https?://(?<user>[^:/@\s]+)(:|:x-oauth-basic)?@"));
/// Host, port, database, user and password, in which `\:` is a colon.
static PGPASS_LINE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?<host>(\\.|[^:\\])*):((\\.|[^:\\])*:){3}(?<password>.*)$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("our own patterns are valid")
}

/// The lists name the settings that hold a key, in any letter case.
#[derive(Clone, Copy)]
pub enum Form {
    Ini(&'static [&'static str]),
    /// As Python reads it: a value may go on in the lines below that are indented further.
    PythonIni(&'static [&'static str]),
    GitConfig,
    Tree(Format, &'static [&'static str]),
    Netrc,
    /// One URL with a login on each line.
    Urls,
    Pgpass,
    /// The file is the key.
    Whole,
}

impl Form {
    pub fn keys_in(self, text: &str) -> Result<Vec<StoredKey>> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(match self {
            Self::Ini(names) => by_line(&text, |line| in_setting(line, names)),
            Self::PythonIni(names) => by_line(&with_continued_values(&text), |line| in_setting(line, names)),
            Self::GitConfig => in_git_config(&text)?,
            Self::Urls => by_line(&text, |line| in_url(line).or_else(|| token_as_user(line))),
            Self::Pgpass => by_line(&text, in_pgpass),
            Self::Whole => by_line(&text, |line| Some(("", stored_key(line)?))),
            Self::Netrc => netrc::read(&text),
            Self::Tree(format, names) => {
                // glab leaves this tag before a token that it has filled in, which would then read as no value.
                let tree = document::parse(&text.replace(": !!null ", ": "), format)?;
                let mut found = Vec::new();
                in_tree(&tree, names, "", &mut found);
                found
            }
        })
    }
}

/// `key_in` returns the address that a line's key is for, and the key.
fn by_line(text: &str, key_in: impl Fn(&str) -> Option<(&str, Detected)>) -> Vec<StoredKey> {
    let mut found = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((address, detected)) = key_in(line).or_else(|| anywhere_in(line)) {
            found.push(StoredKey::on_line(number, address, detected));
        }
    }
    found
}

/// A key that can be recognised without a setting's name, such as a password in a URL.
fn anywhere_in(line: &str) -> Option<(&str, Detected)> {
    Some((if line.contains("://") { line } else { "" }, detect("", line)?))
}

fn in_setting<'a>(line: &'a str, names: &[&str]) -> Option<(&'a str, Detected)> {
    let setting = SETTING.captures(line)?;
    let value = FINAL_COMMENT.replace(&setting["value"], "");
    let value = value.trim_matches(['"', '\'']);
    let detected = if names.iter().any(|name| name.eq_ignore_ascii_case(&setting["name"])) {
        stored_key(value)
    } else {
        // As in git's `extraHeader = Authorization: Bearer …`.
        value.split_once(": ").and_then(|(header, value)| detect(header, value))
    };
    Some((setting.name("registry").map_or("", |registry| registry.as_str()), detected?))
}

/// Moves a value that starts below its name up beside that name. Every line keeps its number.
fn with_continued_values(text: &str) -> String {
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let mut lines: Vec<String> = Vec::new();
    let mut awaits_value: Option<usize> = None;
    for line in text.lines() {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            lines.push(String::new());
        } else if let Some(above) = awaits_value.take().filter(|above| indent_of(line) > indent_of(&lines[*above])) {
            lines[above].push_str(content);
            lines.push(String::new());
        } else {
            let has_no_value = SETTING.captures(content).is_some_and(|setting| setting["value"].is_empty());
            awaits_value = has_no_value.then_some(lines.len());
            lines.push(line.to_owned());
        }
    }
    lines.join("\n")
}

/// At most one key for each line. A line that is only a comment is skipped, as in the other forms.
fn in_git_config(text: &str) -> Result<Vec<StoredKey>> {
    let mut found = BTreeMap::new();
    let mut last_line_in_use = None;
    for statement in git::parse_config(text)? {
        let is_comment = matches!(statement.item, Item::Comment);
        if is_comment && last_line_in_use != Some(statement.line) {
            continue;
        }
        last_line_in_use = Some(statement.line);
        let line = statement.on_one_line();
        let in_named_setting = in_setting(&line, &["password", "smtpPass"]);
        if let Some((address, detected)) =
            in_named_setting.or_else(|| token_as_user(&line)).or_else(|| anywhere_in(&line))
        {
            let mut stored = StoredKey::on_line(statement.line, address, detected);
            if matches!(&statement.item, Item::Setting(setting) if setting.name == "smtppass") {
                stored.own_advice = Some(advice::GIT_MAIL);
            }
            found.entry(statement.line).or_insert(stored);
        }
    }
    Ok(found.into_values().collect())
}

/// As in `https://TOKEN@host`. Most often a person's name is there, so the user must look like a key.
fn token_as_user(line: &str) -> Option<(&str, Detected)> {
    let login = URL_USER.captures(line)?;
    let user = &login["user"];
    // A name may be long, or end with a year.
    let is_random = looks_like_a_key(user)
        && user.trim_end_matches(|sign: char| sign.is_ascii_digit()).contains(|sign: char| sign.is_ascii_digit());
    let has_mixed_case = user.len() >= SHORTEST_TOKEN && user.matches(char::is_uppercase).count() >= user.len() / 4;
    // An e-mail address has `%40` for its `@`.
    if !(is_random || has_mixed_case) || user.contains("%40") {
        return None;
    }
    Some((&line[login.get(0)?.start()..], stored_key(user)?))
}

fn in_url(line: &str) -> Option<(&str, Detected)> {
    let login = URL_LOGIN.captures(line)?;
    // Some services take their token as the user.
    let is_filler = matches!(&login["password"], "" | "x-oauth-basic");
    Some((line, stored_key(&login[if is_filler { "user" } else { "password" }])?))
}

fn in_pgpass(line: &str) -> Option<(&str, Detected)> {
    let fields = PGPASS_LINE.captures(line)?;
    Some((fields.name("host")?.as_str(), stored_key(&fields["password"])?))
}

/// `address` is the outermost key above `tree` that could be a host.
fn in_tree(tree: &Value, names: &[&'static str], address: &str, found: &mut Vec<StoredKey>) {
    for (key, child) in children(tree) {
        let known_name = names.iter().find(|name| name.eq_ignore_ascii_case(&key));
        let detected = match (known_name, child) {
            (Some(_), Value::String(value)) => stored_key(value),
            (Some(_), Value::Number(value)) => stored_key(&value.to_string()),
            (None, Value::String(value)) => known_key(value),
            _ => None,
        };
        if let Some(detected) = detected {
            found.push(StoredKey::new(known_name.map_or("a setting", |name| name).to_owned(), address, detected));
        }
        in_tree(child, names, if address.is_empty() && key.contains('.') { &key } else { address }, found);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_config_is_read_as_git_reads_it() {
        let cases: [(&str, &[(&str, usize)]); _] = [
            ("[sendemail] smtpPass = hunter2", &[("line 1", 7)]),
            ("[sendemail]\nsmtpPass = \\\nhunter2\nsmtpUser = me", &[("line 2", 7)]),
            ("[a]\nb = c # was https://me:s3cret@a.test/", &[("line 2", 6)]),
            ("[a]\n# url = https://me:s3cret@a.test/", &[]),
        ];
        for (text, expected) in cases {
            let found = Form::GitConfig.keys_in(text).unwrap();
            let found: Vec<_> = found.iter().map(|stored| (stored.place.as_str(), stored.detected.length)).collect();
            assert_eq!(found, expected, "{text}");
        }
        assert!(Form::GitConfig.keys_in("[sendemail\nsmtpPass = hunter2").is_err());
    }

    #[test]
    fn cargos_config_is_read_under_its_older_name_too() {
        let of_cargo = crate::tools::known::TOOLS.iter().filter(|tool| tool.label == "cargo");
        let files: Vec<&str> = of_cargo.flat_map(|tool| tool.files).copied().collect();
        for file in ["~/.cargo/config", "$CARGO_HOME/config", "./.cargo/config"] {
            assert!(files.contains(&file), "{file}");
        }
    }
}
