//! What becomes of each variable of whoever starts a server.
//!
//! Any variable could make a server load code or send its key elsewhere. So a server gets only the variables that are
//! known to be harmless, and those that are meant for it, whose values the owner must confirm.

use std::path::Path;

use detect::{Purpose, detect, key_words, looks_like_a_key};
use serde::{Deserialize, Serialize};

use super::parent::is_ambient;
use super::values::is_named_as_a_key;

/// With one plain word as their value, these variables name no file, program or host.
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
/// First words that programs take for one another.
const SYNONYMS: [[&str; 2]; 2] = [["GH", "GITHUB"], ["PG", "POSTGRES"]];
/// Variables through which whoever starts `run` could have the server load their code, or trust their proxy.
const DANGEROUS_PREFIXES: [&str; 12] = [
    "LD_",
    "DYLD_",
    "BASH_FUNC_",
    "PYTHON",
    "PERL",
    "RUBY",
    "NPM_CONFIG_",
    "UV_",
    "PIP_",
    "SSL",
    "OPENSSL_",
    "DOTNET_STARTUP",
];
const DANGEROUS_SUFFIXES: [&str; 6] =
    ["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_OPTIONS", "_REJECT_UNAUTHORIZED", "_PRELOAD"];
const DANGEROUS_NAMES: [&str; 9] =
    ["BASH_ENV", "ENV", "SHELLOPTS", "PS4", "NODE_PATH", "NODE_DEBUG", "CLASSPATH", "GCONV_PATH", "DOCKER_HOST"];
/// The length of a usual process id.
const SHORTEST_ID: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Withheld,
    Passed,
    /// The variable passes only with a value that the owner has confirmed.
    Sealed,
}

/// The parts of a local server's entry that decide which variables it gets.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    /// The command and its arguments.
    pub words: Vec<String>,
    /// The variables whose values come from the store.
    pub env: Vec<String>,
    pub pass_env: Vec<String>,
    /// Whether the entry sets `PATH` itself.
    pub has_path: bool,
    /// Whether it is started through `exec`, as a server with `confine` or `presets` is.
    pub uses_exec: bool,
}

pub struct Rules<'a> {
    pub server: &'a Launch,
    /// The variables that clients' entries set for this server.
    pub named_by_clients: &'a [String],
    /// The variables that were set for the server by some means that we cannot read, at this start or at a confirmed one.
    pub set_for_server: &'a [String],
    /// The user's home directory, if HOME names it.
    pub usual_home: Option<&'a Path>,
}

impl Rules<'_> {
    pub fn treatment(&self, name: &str, value: &str) -> Treatment {
        if self.is_set_otherwise(name) {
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
        // `exec` finds the keychain by this variable.
        let is_for_exec = name == "XDG_RUNTIME_DIR" && self.server.uses_exec;
        let is_needed =
            is_for_exec || matches!(name, "HOME" | "PATH") || PLACES.iter().any(|(place, _)| *place == name);
        let is_set_for_server = self.set_for_server.iter().any(|set| set == name);
        let is_related = is_set_for_server || self.is_named_after_server(name) || self.shares_prefix_with_stored(name);
        let is_meant_for_server =
            self.named_by_clients.iter().any(|named| named == name) || (is_related && !is_ambient(name));
        if is_needed || (is_meant_for_server && !is_withheld(name, value)) {
            Treatment::Sealed
        } else {
            Treatment::Withheld
        }
    }

    /// Whether the server's entry decides this variable, so that the starter's value is never used.
    pub fn is_set_otherwise(&self, name: &str) -> bool {
        name == "PWD" || (name == "PATH" && self.server.has_path) || self.server.env.iter().any(|own| own == name)
    }

    /// Whether the value may be an id that the client makes up at each start, in a variable that is tied to the server
    /// only by having been set for it.
    pub fn may_be_a_per_start_id(&self, name: &str, value: &str) -> bool {
        let has_only = |test: fn(&u8) -> bool| value.bytes().all(|byte| test(&byte) || b"-_".contains(&byte));
        let is_id = has_only(u8::is_ascii_hexdigit) || (has_only(u8::is_ascii_alphanumeric) && looks_like_a_key(value));
        is_id
            && value.len() >= SHORTEST_ID
            && Rules { set_for_server: &[], ..*self }.treatment(name, value) == Treatment::Withheld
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

    /// Whether `name` starts as a stored variable does: `WIKI_URL` as `WIKI_TOKEN`, or `PGHOST` as `PGPASSWORD`. If such
    /// a variable were dropped, the key would go to the server's default host.
    fn shares_prefix_with_stored(&self, name: &str) -> bool {
        let Some(first_word) = words_of(name).next() else { return false };
        self.server.env.iter().any(|stored| {
            let own = words_of(stored).next().unwrap_or_default();
            let before_its_ending =
                key_words(Purpose::ServerVariable).find_map(|word| own.strip_suffix(&word.to_ascii_uppercase()));
            let stem = before_its_ending.filter(|stem| stem.len() > 1 && !stored.contains('_'));
            let family = stem.unwrap_or(&own);
            let synonyms = SYNONYMS.iter().filter(|pair| pair.contains(&family)).flatten();
            // libpq's names have no `_` after the `PG`.
            let is_prefix = |word: &str| stem == Some(word) || word == "PG";
            synonyms
                .chain([&family])
                .any(|word| first_word == *word || (is_prefix(word) && first_word.starts_with(word)))
        })
    }

    /// Whether `name` starts with a word of the server's name or command, as `WIKI_URL` does for `my-wiki`.
    fn is_named_after_server(&self, name: &str) -> bool {
        let server = self.server;
        let file_names = server.words.iter().filter_map(|word| word.rsplit('/').next());
        let mut own_words: Vec<String> = file_names.chain([server.name.as_str()]).flat_map(words_of).collect();
        own_words.extend(server.env.iter().filter_map(|stored| words_of(stored).next()));
        if name == "KUBECONFIG" {
            return own_words.iter().any(|own| own.starts_with("KUBE") || own == "K8S");
        }
        let is_own = |word: String| !AMBIENT_WORDS.contains(&word.as_str()) && own_words.contains(&word);
        name.contains('_') && !is_named_as_a_key(name) && words_of(name).next().is_some_and(is_own)
    }
}

/// Whether a server gets this variable only if its `pass_env` names it: it is a key, or could make the server load code.
pub fn is_withheld(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    DANGEROUS_NAMES.contains(&upper.as_str())
        || DANGEROUS_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        || DANGEROUS_SUFFIXES.iter().any(|suffix| upper.ends_with(suffix))
        || detect(name, value).is_some()
}

/// The words of `text`, in upper case.
fn words_of(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_ascii_uppercase)
}

fn is_plain_word(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+.@:".contains(&byte)) && !value.contains("..")
}

#[cfg(test)]
mod tests {
    use super::Treatment::{Passed, Sealed, Withheld};
    use super::*;

    fn launch(name: &str, words: &str, env: &str, pass_env: &str) -> Launch {
        let [words, env, pass_env] =
            [words, env, pass_env].map(|list| list.split_whitespace().map(str::to_owned).collect());
        Launch { name: name.to_owned(), words, env, pass_env, ..Launch::default() }
    }

    #[test]
    fn only_what_cannot_steer_a_server_passes_unconfirmed() {
        let server = &launch("my-wiki", "uvx /opt/aws-kubernetes", "WIKI_TOKEN", "NODE_OPTIONS CI_TOKEN");
        let named_by_clients = &["SPACE".to_owned(), "LD_PRELOAD".to_owned()];
        let rules = Rules { server, named_by_clients, set_for_server: &[], usual_home: Some(Path::new("/home/me")) };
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
            ("WIKI_ADMIN_TOKEN", "a1b2c3d4e5f6g7", Withheld),
            ("WIKI_SPACE_KEY", "ENG", Sealed),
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
    fn a_variable_of_its_family_or_set_for_server_is_meant_for_it() {
        let server = &launch("db", "prog", "PGPASSWORD GITHUB_TOKEN SSH_PASSWORD", "");
        let set_for_server = &["READ_ONLY", "LAUNCH", "NODE_OPTIONS", "SHLVL", "CLAUDECODE"].map(str::to_owned);
        let rules = Rules { server, named_by_clients: &[], set_for_server, usual_home: None };
        for name in ["PGHOST", "PGCONNECT_TIMEOUT", "POSTGRES_DB", "GH_HOST", "GITHUB_HOST", "SSH_HOST", "READ_ONLY"] {
            assert_eq!(rules.treatment(name, "1"), Sealed, "{name}");
        }
        for name in ["PAGER", "GHOST", "SSH_TTY", "NODE_OPTIONS", "SHLVL", "CLAUDECODE", "OTHER"] {
            assert_eq!(rules.treatment(name, "1"), Withheld, "{name}");
        }
        assert!(rules.may_be_a_per_start_id("LAUNCH", "0b1f6a52-77c1-4e0e-9d3a-5f2c8e41b7aa"));
        for (name, value) in [("PGPORT", "5433"), ("READ_ONLY", "0"), ("LAUNCH", "db1.test"), ("LAUNCH", "us-east-1")] {
            assert!(!rules.may_be_a_per_start_id(name, value), "{name}={value}");
        }
    }
}
