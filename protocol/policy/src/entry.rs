//! The things in config.toml that the owner confirms, and the name of each.

use std::fmt;

use protocol::text::shell_word;
use serde::{Deserialize, Serialize};

const SERVER_PREFIX: &str = "server/";
const PROFILE_PREFIX: &str = "profile/";
const SETTINGS: &str = "settings";

/// Names one entry of the config. A preset, a server and a profile may all have the same name.
///
/// `Display` gives the name that the log, the prompts and the stored files use: `NAME` for a preset, `server/NAME`,
/// `profile/NAME` and `settings`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryId {
    Preset(String),
    Server(String),
    Profile(String),
    /// The `[approval]` and `[network]` tables.
    Settings,
}

impl EntryId {
    pub fn preset(name: &str) -> Self {
        Self::Preset(name.to_owned())
    }

    pub fn server(name: &str) -> Self {
        Self::Server(name.to_owned())
    }

    pub fn profile(name: &str) -> Self {
        Self::Profile(name.to_owned())
    }

    /// The preset or server that a stored name refers to, such as the subject of a row in the log.
    ///
    /// A preset's own name may start with `server/`. Where the entry's rules are at hand, ask them instead.
    pub fn from_rules_name(name: &str) -> Self {
        name.strip_prefix(SERVER_PREFIX).map_or_else(|| Self::preset(name), Self::server)
    }

    /// The reverse of `Display`, for a name that the owner has typed.
    pub fn parse(text: &str) -> Self {
        match text.strip_prefix(PROFILE_PREFIX) {
            Some(name) => Self::profile(name),
            None if text == SETTINGS => Self::Settings,
            None => Self::from_rules_name(text),
        }
    }

    /// The entry's `name` in config.toml, without a prefix.
    pub fn name(&self) -> &str {
        match self {
            Self::Preset(name) | Self::Server(name) | Self::Profile(name) => name,
            Self::Settings => SETTINGS,
        }
    }

    /// What messages call an entry of this kind.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Preset(_) => "preset",
            Self::Server(_) => "server",
            Self::Profile(_) => "profile",
            Self::Settings => SETTINGS,
        }
    }

    /// How a message refers to the entry, such as "preset `github`".
    pub fn in_words(&self) -> String {
        match self {
            Self::Settings => "the approval and network settings".to_owned(),
            _ => format!("{} `{}`", self.noun(), self.name()),
        }
    }

    /// The command that asks the owner about this entry.
    pub fn confirm_command(&self) -> String {
        match self {
            Self::Preset(name) | Self::Profile(name) => format!("mcp-warden preset confirm {}", shell_word(name)),
            Self::Server(name) => format!("mcp-warden server confirm {name}"),
            Self::Settings => "mcp-warden preset confirm".to_owned(),
        }
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self {
            Self::Preset(_) | Self::Settings => "",
            Self::Server(_) => SERVER_PREFIX,
            Self::Profile(_) => PROFILE_PREFIX,
        };
        write!(out, "{prefix}{}", self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_shown_by_its_stored_name() {
        for (entry, stored) in [
            (EntryId::preset("github"), "github"),
            (EntryId::server("github"), "server/github"),
            (EntryId::profile("github"), "profile/github"),
            (EntryId::Settings, "settings"),
        ] {
            assert_eq!(entry.to_string(), stored);
            assert_eq!(EntryId::parse(stored), entry);
        }
    }

    #[test]
    fn a_name_in_the_log_is_a_preset_or_a_server() {
        assert_eq!(EntryId::from_rules_name("server/github"), EntryId::server("github"));
        for name in ["github", "settings", "profile/github"] {
            assert_eq!(EntryId::from_rules_name(name), EntryId::preset(name));
        }
    }

    #[test]
    fn serializing_keeps_a_preset_apart_from_a_server_with_the_same_stored_name() {
        for entry in [EntryId::preset("server/github"), EntryId::server("github"), EntryId::Settings] {
            let json = serde_json::to_string(&entry).unwrap();
            assert_eq!(serde_json::from_str::<EntryId>(&json).unwrap(), entry);
        }
    }
}
