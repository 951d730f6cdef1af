//! `config.toml`. A fault in a preset disables that preset alone.

mod auth;
mod db;
mod http;
mod keys;
mod preset;
mod server;
mod settings;
mod ssh;

use std::collections::HashMap;

pub use auth::{Auth, AwsSigV4, GithubApp, OAuth2};
pub use db::DbTarget;
pub use http::{HttpTarget, Origin};
use keys::Keys;
pub use preset::{Approval, Preset, RateLimit, ResultLimits, Target};
pub use server::Server;
pub use settings::{ApprovalSettings, Network, ProxyLogin, Settings, Telegram};
pub use ssh::{Login, SshTarget};

use crate::limits;

pub struct Config {
    pub presets: Vec<Preset>,
    pub disabled: Vec<Disabled>,
    pub servers: Vec<Server>,
    /// `[approval]` and `[network]` as written. The ones in force are those that the owner confirmed.
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Disabled {
    pub name: String,
    pub problem: String,
}

impl Config {
    /// Fails only where the file as a whole cannot be read.
    pub fn parse(text: &str) -> Result<Self, String> {
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            // The error's own text quotes the line, which may hold a pasted secret.
            let line =
                1 + error.span().map_or(0, |span| text.bytes().take(span.start).filter(|byte| *byte == b'\n').count());
            match crate::text::stray_character(text, line) {
                Some(stray) => format!("line {line} is not valid TOML: it has {stray}"),
                None => format!("line {line} is not valid TOML: {}", error.message()),
            }
        })?;
        let mut keys = Keys::new(table, "");
        let mut config = Self {
            presets: Vec::new(),
            disabled: Vec::new(),
            servers: Vec::new(),
            settings: Settings::read(&mut keys),
            allow_missing_seccomp: false,
            warnings: keys
                .unknown(&["preset", "server", "sandbox"])
                .map(|problem| format!("{problem}; it is ignored"))
                .collect(),
        };
        if let Some(mut sandbox) = keys.table("sandbox")? {
            sandbox.only(&["allow_missing_seccomp"])?;
            config.allow_missing_seccomp = sandbox.or_default("allow_missing_seccomp")?;
        }
        config.read_presets(keys.or_default("preset")?);
        config.read_servers(keys.or_default("server")?);
        Ok(config)
    }

    fn read_servers(&mut self, tables: Vec<toml::Table>) {
        let names: Vec<String> = tables
            .iter()
            .map(|table| table.get("name").and_then(toml::Value::as_str).unwrap_or_default().to_owned())
            .collect();
        for (name, table) in names.iter().zip(tables) {
            let is_unique = names.iter().filter(|other| *other == name).count() == 1;
            match if is_unique { Server::read(table) } else { Err("more than one server has this `name`".to_owned()) } {
                Ok(server) => self.servers.push(server),
                Err(problem) => self.warnings.push(format!("server `{name}` is disabled: {problem}")),
            }
        }
    }

    fn read_presets(&mut self, tables: Vec<toml::Table>) {
        let name_of = |table: &toml::Table| table.get("name").and_then(toml::Value::as_str).map(str::to_owned);
        let mut uses: HashMap<String, usize> = HashMap::new();
        for name in tables.iter().filter_map(name_of) {
            *uses.entry(name).or_default() += 1;
        }
        for (index, table) in tables.into_iter().enumerate() {
            let name = name_of(&table).unwrap_or_else(|| format!("(preset {})", index + 1));
            let preset = match uses.get(&name) {
                Some(2..) => Err("more than one preset has this `name`".to_owned()),
                _ => Preset::read(table),
            };
            match preset {
                Ok(preset) => self.presets.push(preset),
                Err(problem) => self.disabled.push(Disabled { name, problem }),
            }
        }
    }
}

/// Whether a preset or the bot may use the secret of this name.
pub fn check_secret_name(name: &str) -> Result<(), String> {
    if name.to_ascii_lowercase().starts_with("server/") {
        return Err("names that start with `server/` belong to wrapped servers".to_owned());
    }
    check_stored_name(name)
}

/// Whether someone may have pasted a key where its name belongs.
pub fn looks_like_a_key(name: &str) -> bool {
    // One digit is usual in a name, as in `oauth2clientsecret`.
    let digits = |run: &str| run.bytes().filter(u8::is_ascii_digit).count();
    let is_random = |run: &str| run.len() >= 20 || (run.len() >= 12 && digits(run) >= 2);
    name.split(|sign: char| !sign.is_ascii_alphanumeric()).any(is_random)
}

/// Whether an agent could find this value by having an upstream repeat guesses, and watching for the mark.
pub fn is_guessable(value: &str) -> bool {
    const COMMON_WORDS: [&str; 8] =
        ["password", "passw0rd", "secret", "changeme", "admin", "qwerty", "letmein", "123456"];
    let value = value.trim().to_lowercase();
    let length = value.chars().count();
    let is_one_kind = value.chars().all(char::is_alphabetic) || value.chars().all(char::is_numeric);
    let has_common_word = COMMON_WORDS.iter().any(|word| value.contains(word));
    length < 10 || (length < 16 && (is_one_kind || has_common_word))
}

/// The message for a secret that is named but not stored.
pub fn missing_secret(name: &str) -> String {
    if looks_like_a_key(name) {
        return "a secret is not in the store, and its name looks like a key. Store the key with `mcp-warden secret add NAME`, and put only NAME in the config".to_owned();
    }
    format!(
        "the secret `{name}` is not in the store. Add it with `mcp-warden secret add {}`",
        crate::text::shell_word(name)
    )
}

/// Whether a user may store, list or remove an entry of this name.
pub fn check_stored_name(name: &str) -> Result<(), String> {
    limits::at_most("a secret's name", name.len(), limits::NAME_BYTES, "bytes")?;
    if name.is_empty() || name.trim() != name || crate::text::visible(name) != name {
        return Err("a secret's name must be visible text, with no space at either end".to_owned());
    }
    let lower = name.to_ascii_lowercase();
    match ["internal/", "stamp/", "__mcp_warden"].into_iter().find(|prefix| lower.starts_with(prefix)) {
        Some(prefix) => Err(format!("names that start with `{prefix}` are reserved for mcp-warden itself")),
        None => Ok(()),
    }
}
