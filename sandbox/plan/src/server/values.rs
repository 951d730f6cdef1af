//! Which parts of a variable's value are keys, and what the owner is shown of it.
//!
//! As little as possible is hidden, or else a made-up key in a value would keep the owner from seeing where it leads.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use detect::{Purpose, could_only_be_a_key, detect, is_key_name, known_key, looks_like_a_key, secrets_in};
use protocol::text::visible;
use regex::{Captures, Regex};

/// A shorter value, such as `true` or `1`, is a setting whatever its name.
const SHORTEST_KEY: usize = 6;
const HIDDEN: &str = "(not shown, since it may hold a key)";

static HOST: LazyLock<Regex> = LazyLock::new(|| regex(r"^(([^:\[,]*|\[[^\]]*\])(:[0-9]*)?(,|$))+$"));
static DOMAIN_OR_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"[a-z0-9]\.[a-z]{2,}([:/,;]|$)|([0-9]+\.){3}[0-9]|^[a-z0-9_-]+:[0-9]{2,5}$"));
static PORT_AND_MORE: LazyLock<Regex> = LazyLock::new(|| regex("^[0-9]+[,;]"));
static RUN: LazyLock<Regex> = LazyLock::new(|| regex("[A-Za-z0-9_+%~-]+"));
static WORD_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| regex("^([A-Z]?[a-z]{0,14}[0-9]{0,2}|[0-9]{1,6}[a-zA-Z]?)$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("our own patterns are valid")
}

/// A value without its keys, to show to the owner and to keep in a plain file.
pub struct Shown {
    pub text: String,
    /// The hosts of the URLs in the value.
    pub hosts: Vec<String>,
}

/// What follows a URL's `://`.
struct Address<'a> {
    login: Option<&'a str>,
    /// The host and its port.
    host: &'a str,
    rest: &'a str,
}

pub fn is_named_as_a_key(name: &str) -> bool {
    is_key_name(name, Purpose::ServerVariable)
}

/// Fails if the value cannot be shown without either a key in it or a doubt about its host.
pub fn shown(name: &str, value: &str) -> Result<Shown> {
    let is_all_key = is_named_as_a_key(name) || (detect(name, value).is_some() && detect("", value).is_none());
    let mut parts = value.split("://");
    let before = parts.next().unwrap_or_default();
    let addresses: Vec<Address<'_>> = parts.map(Address::read).collect();
    let hosts = addresses.iter().map(|address| address.host.to_owned()).collect();
    let cannot_be_shown = || {
        format!(
            "the variable {} has a URL whose host cannot be told from its password or key, so it cannot be confirmed. \
             Percent-encode the signs in its user and password, or keep it in the server's `env`",
            visible(name)
        )
    };
    if addresses.iter().any(Address::has_two_readings) {
        let has_hosts = value.split("://").skip(1).all(|address| HOST.is_match(split_host(address).0));
        let holds_a_key = is_all_key || known_key(value).is_some() || !secrets_in(value).is_empty();
        ensure!(has_hosts && !holds_a_key, cannot_be_shown());
        return Ok(Shown { text: value.to_owned(), hosts: Vec::new() });
    }

    let mut text = without_keys(before);
    for Address { login, host, rest } in &addresses {
        let login = login.map(shown_login).unwrap_or_default();
        let rest =
            if is_all_key { format!(" {HIDDEN}") } else { without_runs(&without_embedded(rest), looks_like_a_key) };
        text += &format!("://{login}{host}{rest}");
    }
    let has_key = known_key(&text).is_some();
    ensure!(!has_key || addresses.is_empty(), cannot_be_shown());
    Ok(Shown { text: if addresses.is_empty() && (has_key || is_all_key) { HIDDEN.to_owned() } else { text }, hosts })
}

impl<'a> Address<'a> {
    fn read(text: &'a str) -> Self {
        let before_path = text.split('/').next().unwrap_or_default();
        let login = before_path.rsplit_once('@').map(|(login, _)| login);
        let (host, rest) = split_host(&text[login.map_or(0, |login| login.len() + 1)..]);
        Self { login, host, rest }
    }

    /// Programs differ on where a login ends. For a browser `a:1#@b` leads to `a`, and for libpq to `b`.
    fn has_two_readings(&self) -> bool {
        let login = self.login.unwrap_or_default();
        let password = login.split_once(':').map(|(_, password)| password);
        let path = self.rest.split([' ', '?']).next().unwrap_or_default();
        let may_have_slash_in_password = path.contains('@') && (password.is_some() || !HOST.is_match(self.host));
        login.contains(ends_a_host)
            || password.is_some_and(|password| password.contains('@') || PORT_AND_MORE.is_match(password))
            || may_have_slash_in_password
    }
}

fn ends_a_host(character: char) -> bool {
    matches!(character, '/' | '?' | '#' | '\\' | '"') || character.is_whitespace()
}

fn split_host(text: &str) -> (&str, &str) {
    // JDBC has its parameters after a `;`.
    text.split_at(text.find(|character| ends_a_host(character) || character == ';').unwrap_or(text.len()))
}

/// Hides the password, and the user if that is a token.
fn shown_login(login: &str) -> String {
    let (user, password) = login.split_once(':').map_or((login, ""), |(user, _)| (user, ":****"));
    let is_key = |run: &str| known_key(run).is_some() || looks_like_a_key(run);
    let user = if is_bare_key(user) { HIDDEN.to_owned() } else { without_runs(user, is_key) };
    format!("{user}{password}@")
}

/// Hides the keys in a text that has no URL in it.
fn without_keys(text: &str) -> String {
    let keys = secrets_in(text);
    let is_all_key = |word: &str| is_bare_key(word) && !keys.iter().any(|key| word.contains(key.as_str()));
    let words: Vec<&str> = text.split(' ').map(|word| if is_all_key(word) { HIDDEN } else { word }).collect();
    without_runs(&without_embedded(&words.join(" ")), |run| known_key(run).is_some())
}

fn without_embedded(text: &str) -> String {
    let mut keys = secrets_in(text);
    keys.retain(|key| !is_path_or_host(key) || is_password_in(text, key));
    keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
    keys.iter().fold(text.to_owned(), |text, key| text.replace(key.as_str(), HIDDEN))
}

/// Whether `key`, which looks like a path or a host, is a password all the same. A key that stands twice in `text` does
/// not count, since it may have been put there to have a host hidden.
fn is_password_in(text: &str, key: &str) -> bool {
    let before = text.split(key).next().unwrap_or_default().trim_end_matches(['=', ':', ' ', '"', '\'']);
    text.matches(key).count() == 1 && (is_named_as_a_key(before) || before.to_ascii_lowercase().ends_with("pwd"))
}

fn without_runs(text: &str, is_key: impl Fn(&str) -> bool) -> String {
    RUN.replace_all(text, |run: &Captures<'_>| if is_key(&run[0]) { HIDDEN } else { &run[0] }.to_owned()).into_owned()
}

/// Whether `word` is a path or a host, however random its name.
fn is_path_or_host(word: &str) -> bool {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| word.starts_with(start)) && !word.contains(['+', '=']);
    is_path || DOMAIN_OR_ADDRESS.is_match(&word.to_ascii_lowercase())
}

fn is_bare_key(word: &str) -> bool {
    // Such as `--max-old-space-size=4096`.
    let is_an_option = (word.starts_with('-') || word.contains('='))
        && word.split(['-', '_', '/', ',', '=', '.', ':']).all(|part| WORD_OR_NUMBER.is_match(part));
    could_only_be_a_key(word) && !is_an_option && !is_path_or_host(word)
}

/// Whether the value of a variable in `pass_env` is redacted in the server's output.
pub fn is_redacted(name: &str, value: &str) -> bool {
    if detect(name, value).is_some() {
        return true;
    }
    if value.starts_with('/') && std::env::split_paths(value).all(|path| path.exists()) {
        return false;
    }
    if is_named_as_a_key(name) {
        return value.trim().len() >= SHORTEST_KEY;
    }
    let path = value.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
    let is_keyed_link = path.is_some_and(|(_, path)| looks_like_a_key(path));
    // A key in base64 may start as a path does.
    let is_key = |word: &str| is_bare_key(word) || (word.starts_with('/') && could_only_be_a_key(word));
    is_keyed_link || !secrets_in(value).is_empty() || value.split_whitespace().any(is_key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn for_the_owner(name: &str, value: &str) -> Option<String> {
        shown(name, value).ok().map(|shown| shown.text.replace(HIDDEN, "?"))
    }

    #[test]
    fn keys_are_redacted_and_never_shown() {
        for (name, value, expected) in [
            ("DB_PASSWORD", "hunter2", "?"),
            ("BLAND", "tok_T3st/9Zq+7xW=k2LmN5pR8", "?"),
            ("BLAND", "Xk9$(mQ2vLp8", "?"),
            ("HOOK", "https://chat.test/hooks/8f3kD92mXq71Lp0z", "https://chat.test/hooks/?"),
            ("NODE_OPTIONS", "-r x.js 8f3kD92mXq71Lp0z", "-r x.js ?"),
            ("DB", "postgres://me:hunter2@db.test/x", "postgres://me:****@db.test/x"),
            ("DB", "host=db.test password=hunter2", "host=db.test password=?"),
            ("DB", "Server=db;Password=my.secret;", "Server=db;Password=?;"),
            ("DB", "postgres://db/x?host=other.test&password=hunter2", "postgres://db/x?host=other.test&password=?"),
        ] {
            assert!(is_redacted(name, value), "{value}");
            assert_eq!(for_the_owner(name, value).as_deref(), Some(expected));
        }
        assert!(!is_redacted("USE_TOKEN", "true"));
    }

    #[test]
    fn settings_are_left_alone() {
        let settings = "text|eu-central-1|alice@example.com|Alice.Smith@Example.com|America/New_York|/usr/bin:/usr/lib|\
                        https://wiki.test/api/v2|--require /tmp/x.js|--max-old-space-size=4096|read,write,delete|db:5432";
        for value in settings.split('|') {
            assert!(!is_redacted("BLAND", value), "{value}");
            assert_eq!(for_the_owner("BLAND", value).as_deref(), Some(value));
        }
    }

    #[test]
    fn the_real_host_is_shown_or_the_value_is_refused() {
        let token = format!("ghp_{}", "A1b2C3".repeat(6));
        for whole in [
            "https://api.test:443#@wiki.example.com/",
            "https://api.test:443?@wiki.example.com/",
            "https://api.test:443\\@wiki.example.com/",
            "https://api.test:443/users/x@wiki.example.com/",
            "sqlserver://api.test:1;@wiki.example.com",
            "https://8f3kd92mxq71lp0zab12cd.host.test/",
            "8f3kd92mxq71lp0zab12cd.host.test",
        ] {
            assert_eq!(for_the_owner("URL", whole).as_deref(), Some(whole));
        }
        for (value, expected) in [
            ("https://TOKEN@other.test/", Some("https://?@other.test/")),
            ("https://TOKEN:x@other.test", Some("https://?:****@other.test")),
            ("https://other.test#TOKEN", Some("https://other.test#?")),
            ("https:TOKEN@other.test", Some("https:?@other.test")),
            ("https://a.test/,https://u:TOKEN@[::1]:80/", Some("https://a.test/,https://u:****@[::1]:80/")),
            ("https://TOKEN.other.test/", None),
            ("https://api.test:443#TOKEN@wiki.example.com/", None),
            ("https://wiki.example.com TOKEN@other.test/", None),
            ("postgres://me:pa#ss@db.test/x", None),
            ("postgres://me:pa/ss@db.test/x", None),
            ("postgres://me:x@other.test,@db.test/x", None),
        ] {
            assert_eq!(for_the_owner("URL", &value.replace("TOKEN", &token)).as_deref(), expected, "{value}");
        }
    }
}
