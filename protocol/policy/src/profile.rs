//! One `[[profile]]`: what a command needs under `exec --confine`, besides what every command gets.

use std::collections::BTreeMap;

use protocol::prompt::Field;
use protocol::text::all_of;
use serde::{Deserialize, Serialize};

use crate::secret_name::looks_like_a_key;
use crate::server::Server;
use crate::table::{TableReader, canonical};

const KEYS: [&str; 8] = ["name", "commands", "args", "read", "write", "watch", "env", "pass_env"];

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// The programs' names that choose it.
    pub commands: Vec<String>,
    /// For those programs, before their own.
    pub args: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// What it can write and runs later, outside.
    pub watch: Vec<String>,
    /// Set unless the user has set them.
    pub env: BTreeMap<String, String>,
    /// Variables to keep although they look like secrets.
    pub pass_env: Vec<String>,
    pub canonical: String,
}

impl Profile {
    pub fn read(table: toml::Table) -> Result<Self, String> {
        let canonical = canonical(&table);
        let mut table = TableReader::new(table, "");
        table.only(&KEYS)?;
        let profile = Self {
            name: table.required("name")?,
            commands: table.or_default("commands")?,
            args: table.or_default("args")?,
            read: table.or_default("read")?,
            write: table.or_default("write")?,
            watch: table.or_default("watch")?,
            env: table.or_default("env")?,
            pass_env: table.or_default("pass_env")?,
            canonical,
        };
        if !Server::is_name(&profile.name) {
            return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
        }
        if profile.commands.iter().any(|command| command.contains('/')) {
            return Err(table.problem("commands", "may hold only programs' names, with no directory"));
        }
        // A relative one would grant something else in each directory.
        for (key, paths) in [("read", &profile.read), ("write", &profile.write)] {
            if !paths.iter().all(|path| path == "~" || path.starts_with("~/") || path.starts_with(['/', '$'])) {
                return Err(table.problem(key, "may hold only paths that start with `/`, `~/` or `$VARIABLE`"));
            }
        }
        if !profile.env.keys().chain(&profile.pass_env).all(|variable| Server::is_name(variable)) {
            return Err("`env` and `pass_env` need variables' names, such as MY_SETTING".to_owned());
        }
        if profile.env.values().any(|value| !value.contains('/') && looks_like_a_key(value)) {
            return Err(
                table.problem("env", "seems to hold a key. Give the command a placeholder, by a preset's `env`")
            );
        }
        Ok(profile)
    }

    /// Labelled lines for its owner.
    pub fn describe(&self) -> Vec<Field> {
        let settings: Vec<String> = self.env.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let lists = [
            ("Commands", &self.commands),
            ("With the arguments", &self.args),
            ("Reads", &self.read),
            ("Writes", &self.write),
            ("Watches", &self.watch),
            ("Sets", &settings),
            ("Keeps the secrets in", &self.pass_env),
        ];
        let filled = lists.into_iter().filter(|(_, list)| !list.is_empty());
        filled.map(|(label, list)| Field::new(label, all_of(list))).collect()
    }
}
