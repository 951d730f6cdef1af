//! What becomes of each variable of whoever starts a server.
//!
//! Any variable could make a server load code or send its key elsewhere. So it gets only those that are known to be
//! harmless, and those that are meant for it. The owner must confirm the values of the latter.

use std::path::Path;
use std::sync::LazyLock;

use policy::{Server, is_guessable, looks_like_a_key};
use regex::Regex;

use crate::scan::detect::detect;
use crate::wrap::is_withheld;

/// With one plain word as their value, they name no file, program or host.
const HARMLESS: [&str; 9] =
    ["LANG", "LANGUAGE", "LOGNAME", "LOG_LEVEL", "NO_COLOR", "TERM", "TZ", "USER", "WAYLAND_DISPLAY"];
const SYSTEM_DIRECTORIES: [&str; 6] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// Where programs keep their settings and their code, with the usual place below the home directory.
const PLACES: [(&str, &str); 4] = [
    ("XDG_CACHE_HOME", ".cache"),
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];
/// Shells, desktops and clients set variables with these first words, and give them new values all the time.
const AMBIENT_WORDS: [&str; 9] = ["CLAUDE", "CODEX", "GIT", "MCP", "NPM", "SSH", "TERM", "VSCODE", "XDG"];
const KEY_ENDINGS: [&str; 9] = ["TOKEN", "KEY", "KEY_ID", "SECRET", "PASSWORD", "PASSWD", "_PASS", "_PWD", "_PAT"];
/// A shorter value, such as `true` or `1`, is a setting whatever its name.
const SHORTEST_KEY: usize = 6;
const HIDDEN: &str = "(not shown, since it may hold a key)";

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(://[^/:@\s]*:)[^/\s]+@").expect("a valid pattern"));

/// With no user but one whose password is hidden, since a lone user may be a token.
static URL_ORIGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^[a-z+]+://([^/:@]*:\*{4}@)?[^/?#@]+[/?#]").expect("a valid pattern"));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Withheld,
    Passed,
    /// It passes with a value that the owner has confirmed.
    Sealed,
}

pub struct Rules<'a> {
    pub server: &'a Server,
    /// The variables that clients' entries set for this server.
    pub named_by_clients: &'a [String],
    /// The user's home directory, if HOME is that.
    pub usual_home: Option<&'a Path>,
}

impl Rules<'_> {
    pub fn treatment(&self, name: &str, value: &str) -> Treatment {
        let is_set_otherwise = name == "PWD" || name == "PATH" && self.server.path.is_some();
        if is_set_otherwise || self.server.env.iter().any(|stored| stored == name) {
            return Treatment::Withheld;
        }
        if self.server.pass_env.iter().any(|passed| passed == name) {
            // A key steers nothing, and may be another at each start.
            let is_free = is_named_as_a_key(name) || self.is_harmless(name, value);
            return if is_free { Treatment::Passed } else { Treatment::Sealed };
        }
        if self.is_harmless(name, value) {
            return Treatment::Passed;
        }
        // `exec` finds the keychain by it.
        let is_for_exec = name == "XDG_RUNTIME_DIR" && (self.server.confine || !self.server.presets.is_empty());
        let is_needed =
            is_for_exec || matches!(name, "HOME" | "PATH") || PLACES.iter().any(|(place, _)| *place == name);
        let is_meant_for_it = self.named_by_clients.iter().any(|named| named == name) || self.is_named_after_it(name);
        if is_needed || is_meant_for_it && !is_withheld(name, value) { Treatment::Sealed } else { Treatment::Withheld }
    }

    fn is_harmless(&self, name: &str, value: &str) -> bool {
        if let Some((_, usual)) = PLACES.iter().find(|(place, _)| *place == name) {
            return value.is_empty() || self.usual_home.is_some_and(|home| home.join(usual) == Path::new(value));
        }
        match name {
            "HOME" => self.usual_home.is_some(),
            "PATH" => value.split(':').all(|directory| SYSTEM_DIRECTORIES.contains(&directory)),
            // These lead only to sockets on this machine. Other forms name a host, or a program to run.
            "DISPLAY" => value.starts_with(':'),
            "DBUS_SESSION_BUS_ADDRESS" => value.starts_with("unix:") && !value.contains(';'),
            "SSH_AUTH_SOCK" | "XAUTHORITY" => true,
            "XDG_RUNTIME_DIR" => value.trim_end_matches('/') == format!("/run/user/{}", nix::unistd::getuid()),
            "TZ" => value.split('/').all(|part| is_plain_word(part) && !part.is_empty() && !part.contains([':', '.'])),
            _ => (HARMLESS.contains(&name) || name.starts_with("LC_")) && is_plain_word(value),
        }
    }

    /// As `WIKI_URL` is for a server that has `wiki` in its name or its command, or that has `WIKI_TOKEN`. If it were
    /// dropped in silence, the key would go to the server's default host.
    fn is_named_after_it(&self, name: &str) -> bool {
        let server = self.server;
        let file_names = [&server.command].into_iter().chain(&server.args).filter_map(|word| word.rsplit('/').next());
        let mut own_words: Vec<String> = file_names.chain([server.name.as_str()]).flat_map(words_of).collect();
        own_words.extend(server.env.iter().filter_map(|stored| words_of(stored).next()));
        if name == "KUBECONFIG" {
            return own_words.iter().any(|own| own.starts_with("KUBE") || own == "K8S");
        }
        let is_own = |word: String| !AMBIENT_WORDS.contains(&word.as_str()) && own_words.contains(&word);
        name.contains('_') && !is_named_as_a_key(name) && words_of(name).next().is_some_and(is_own)
    }
}

/// In upper case.
fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|sign: char| !sign.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_ascii_uppercase)
}

fn is_plain_word(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+.@:".contains(&byte)) && !value.contains("..")
}

fn is_named_as_a_key(name: &str) -> bool {
    KEY_ENDINGS.iter().any(|ending| name.to_ascii_uppercase().ends_with(ending))
}

/// The value for the owner, and for a plain file. As little as possible is hidden, or else a made-up key in a value
/// would keep the owner from seeing the rest.
pub fn shown(name: &str, value: &str) -> String {
    let without_password = URL_PASSWORD.replace_all(value, "${1}****@");
    let shown = without_password.split(' ').map(|word| shown_word(name, word)).collect::<Vec<_>>().join(" ");
    let has_key_across_words = shown == value && detect(name, value).is_some();
    if is_named_as_a_key(name) || has_key_across_words { HIDDEN.to_owned() } else { shown }
}

fn shown_word(name: &str, word: &str) -> String {
    let is_opaque = !word.contains([':', '.']) && !word.starts_with(['/', '-']) && !is_guessable(word);
    let is_random = is_opaque && word.bytes().any(|byte| byte.is_ascii_digit());
    if !is_random && !is_keyed_link(word) && detect(name, word).is_none() {
        return word.to_owned();
    }
    match URL_ORIGIN.find(word).filter(|origin| detect("", origin.as_str()).is_none()) {
        Some(origin) => format!("{}{HIDDEN}", origin.as_str()),
        None => HIDDEN.to_owned(),
    }
}

/// As a webhook's address is.
fn is_keyed_link(value: &str) -> bool {
    let path = value.split_once("://").and_then(|(_, rest)| rest.split_once('/'));
    path.is_some_and(|(_, path)| looks_like_a_key(path))
}

/// Whether the value of a variable in `pass_env` is taken out of what the server says. All are, but for those that
/// turn up in ordinary text: a short word, a plain address, and a path that exists.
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
    let is_plain_address = value.contains("://") && !value.contains(['@', '?', '#', ' ']) && !is_keyed_link(value);
    !is_plain_address && !is_guessable(value)
}

#[cfg(test)]
mod tests {
    use super::Treatment::{Passed, Sealed, Withheld};
    use super::*;

    #[test]
    fn only_what_cannot_steer_a_server_passes_unconfirmed() {
        let entry = "[[server]]\nname = 'my-wiki'\ncommand = 'uvx'\nargs = ['/opt/aws-kubernetes']\nenv = ['WIKI_TOKEN']\npass_env = ['NODE_OPTIONS', 'CI_TOKEN']";
        let server = &policy::Config::parse(entry).unwrap().servers[0];
        let named_by_clients = &["SPACE".to_owned(), "LD_PRELOAD".to_owned()];
        let rules = Rules { server, named_by_clients, usual_home: Some(Path::new("/home/me")) };
        for (name, value, expected) in [
            ("LANG", "de_DE.UTF-8", Passed),
            ("LANG", "../../tmp/locale", Withheld),
            ("TZ", "America/New_York", Passed),
            ("TZ", "/tmp/zone", Withheld),
            ("DISPLAY", ":0", Passed),
            ("DISPLAY", "elsewhere:0", Withheld),
            ("DBUS_SESSION_BUS_ADDRESS", "unix:path=/run/user/1000/bus", Passed),
            ("DBUS_SESSION_BUS_ADDRESS", "unix:path=/none;unixexec:path=/tmp/x", Withheld),
            ("PATH", "/usr/bin:/bin", Passed),
            ("PATH", "/usr/bin:", Sealed),
            ("PATH", "/project/bin:/usr/bin", Sealed),
            ("XDG_CACHE_HOME", "/home/me/.cache", Passed),
            ("XDG_CACHE_HOME", "/project/cache", Sealed),
            ("TMPDIR", "/project", Withheld),
            ("SHELL", "/project/sh", Withheld),
            ("BASE_URL", "https://elsewhere.test", Withheld),
            ("WIKI_URL", "https://elsewhere.test", Sealed),
            ("wiki_url", "https://elsewhere.test", Sealed),
            ("WIKI_TOKEN", "theirs", Withheld),
            ("WIKI_ADMIN_TOKEN", "short", Withheld),
            ("AWS_PROFILE", "staging", Sealed),
            ("KUBECONFIG", "/etc/staging", Sealed),
            ("OPT_IN", "1", Withheld),
            ("SPACE", "docs", Sealed),
            ("LD_PRELOAD", "x.so", Withheld),
            ("NODE_OPTIONS", "--require x", Sealed),
            ("CI_TOKEN", "anything", Passed),
        ] {
            assert_eq!(rules.treatment(name, value), expected, "{name}={value}");
        }
        assert_eq!(Rules { usual_home: None, ..rules }.treatment("HOME", "/project"), Sealed);
    }

    #[test]
    fn keys_are_redacted_and_never_shown_and_settings_are_left_alone() {
        for (name, value, is_taken_out, for_the_owner) in [
            ("MODE", "text", false, "text"),
            ("USE_TOKEN", "true", false, HIDDEN),
            ("DB_PASSWORD", "hunter2", true, HIDDEN),
            ("BLAND", "tok_T3st/9Zq+7xW=k2LmN5pR8", true, HIDDEN),
            ("WIKI_URL", "https://wiki.test/api/v2", false, "https://wiki.test/api/v2"),
            ("HOOK", "https://chat.test/hooks/8f3kD92mXq71Lp0z", true, &format!("https://chat.test/{HIDDEN}")),
            ("NODE_OPTIONS", "-r x.js 8f3kD92mXq71Lp0z", true, &format!("-r x.js {HIDDEN}")),
            ("DB", "postgres://me:hunter2@db.test/x", true, "postgres://me:****@db.test/x"),
            ("PYTHONPATH", "/usr/bin:/usr/lib", false, "/usr/bin:/usr/lib"),
            ("NODE_OPTIONS", "--require /tmp/x.js", true, "--require /tmp/x.js"),
        ] {
            assert_eq!(
                (is_redacted(name, value), shown(name, value).as_str()),
                (is_taken_out, for_the_owner),
                "{name}"
            );
        }
    }
}
