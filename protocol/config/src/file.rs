//! `config.toml`. A fault in a preset disables that preset alone.

use std::collections::HashMap;

use policy::{Kind, Preset, Profile, Server, Settings};

use crate::stray_character::stray_character;
use crate::table::TableReader;
use crate::{preset, profile, server, settings};

pub struct Config {
    pub presets: Vec<Preset>,
    pub disabled: Vec<Disabled>,
    pub servers: Vec<Server>,
    pub disabled_servers: Vec<Disabled>,
    pub profiles: Vec<Profile>,
    /// Each is also among the `warnings`.
    pub disabled_profiles: Vec<Disabled>,
    /// `[approval]` and `[network]` as written. The settings in force are those that the owner confirmed.
    pub settings: Result<Settings, String>,
    pub allow_missing_seccomp: bool,
    pub warnings: Vec<String>,
    /// A part of the file is ignored or has no name, so a server or a profile that seems absent may be in it.
    pub may_hide_entries: bool,
}

#[derive(Debug, Clone)]
pub struct Disabled {
    pub name: String,
    pub problem: String,
}

impl Config {
    /// Fails only where the file as a whole cannot be read.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut table = TableReader::new(text.parse().map_err(|error| syntax_problem(text, &error))?, "");
        let mut config = Self {
            presets: Vec::new(),
            disabled: Vec::new(),
            servers: Vec::new(),
            disabled_servers: Vec::new(),
            profiles: Vec::new(),
            disabled_profiles: Vec::new(),
            settings: settings::read(&mut table),
            allow_missing_seccomp: false,
            warnings: table
                .unknown(&["preset", "server", "profile", "sandbox"])
                .map(|problem| format!("{problem}; it is ignored"))
                .collect(),
            may_hide_entries: false,
        };
        config.may_hide_entries = !config.warnings.is_empty();
        if let Some(mut sandbox) = table.table("sandbox")? {
            sandbox.only(&["allow_missing_seccomp"])?;
            config.allow_missing_seccomp = sandbox.or_default("allow_missing_seccomp")?;
        }
        config.read_presets(table.or_default("preset")?);
        (config.servers, config.disabled_servers) =
            Self::read_named("server", table.or_default("server")?, server::read);
        match table.or_default("profile") {
            Ok(tables) => {
                (config.profiles, config.disabled_profiles) = Self::read_named("profile", tables, profile::read);
                for Disabled { name, problem } in &config.disabled_profiles {
                    config.warnings.push(format!("profile `{name}` is disabled: {problem}"));
                }
            }
            Err(problem) => {
                config.warnings.push(format!("{problem}; it is ignored"));
                config.may_hide_entries = true;
            }
        }
        let mut disabled = config.disabled_servers.iter().chain(&config.disabled_profiles);
        config.may_hide_entries |= disabled.any(|entry| entry.name.is_empty());
        Ok(config)
    }

    /// Returns the usable entries and the entries with a fault.
    fn read_named<T>(
        kind: &str,
        tables: Vec<toml::Table>,
        read: fn(toml::Table) -> Result<T, String>,
    ) -> (Vec<T>, Vec<Disabled>) {
        let uses = count_names(&tables);
        let (mut usable, mut disabled) = (Vec::new(), Vec::new());
        for table in tables {
            let name = name_of(&table).unwrap_or_default();
            let item = match uses.get(&name) {
                Some(2..) => Err(format!("more than one {kind} has this `name`")),
                _ => read(table),
            };
            match item {
                Ok(item) => usable.push(item),
                Err(problem) => disabled.push(Disabled { name, problem }),
            }
        }
        (usable, disabled)
    }

    fn read_presets(&mut self, tables: Vec<toml::Table>) {
        let uses = count_names(&tables);
        for (index, table) in tables.into_iter().enumerate() {
            let name = name_of(&table).unwrap_or_else(|| format!("(preset {})", index + 1));
            let preset = match uses.get(&name) {
                Some(2..) => Err("more than one preset has this `name`".to_owned()),
                _ => preset::read(table),
            };
            match preset {
                Ok(preset) if preset.kind() == Kind::Mcp => {
                    self.disabled.push(Disabled { name, problem: "an MCP server belongs in a [[server]]".to_owned() });
                }
                Ok(preset) => self.presets.push(preset),
                Err(problem) => self.disabled.push(Disabled { name, problem }),
            }
        }
    }
}

/// The error's own text is not used: it quotes the line, which may hold a pasted secret.
fn syntax_problem(text: &str, error: &toml::de::Error) -> String {
    let offset = error.span().map_or(0, |span| span.start);
    let line = 1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
    match stray_character(text, line) {
        Some(stray) => format!("line {line} is not valid TOML: it has {stray}"),
        None => format!("line {line} is not valid TOML: {}", error.message()),
    }
}

fn name_of(table: &toml::Table) -> Option<String> {
    table.get("name")?.as_str().map(str::to_owned)
}

fn count_names(tables: &[toml::Table]) -> HashMap<String, usize> {
    let mut uses = HashMap::new();
    for name in tables.iter().filter_map(name_of) {
        *uses.entry(name).or_default() += 1;
    }
    uses
}
