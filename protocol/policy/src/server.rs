//! One `[[server]]`: another MCP server, which `run` starts or connects to.

use protocol::prompt::Field;
use protocol::text::{all_of, shell_word, without_queries};

use crate::approval::Approval;
use crate::inline_keys::InlineKeys;
use crate::kinds::Destination;
use crate::mcp;
use crate::mcp::config::Remote;
use crate::preset::Preset;
use crate::server_name::{guard_name, is_name};
use crate::table::{TableReader, canonical};

const LOCAL_KEYS: &[&str] =
    &["command", "args", "env", "path", "cwd", "pass_env", "presets", "confine", "allow_read", "allow_write"];

#[derive(Debug, Clone)]
pub struct Server {
    pub name: String,
    /// Empty for a remote server.
    pub command: String,
    pub args: Vec<String>,
    /// The variables whose values are in the store.
    pub env: Vec<String>,
    /// The `PATH` to find the command in, and to give it.
    pub path: Option<String>,
    /// Its working directory: absolute, from `~/`, or `CLIENTS_DIRECTORY`.
    pub cwd: Option<String>,
    /// Variables of its starter that it gets, whatever their names and values.
    pub pass_env: Vec<String>,
    /// The presets whose placeholders it gets.
    pub presets: Vec<String>,
    pub confine: bool,
    pub allow_read: Vec<String>,
    pub allow_write: Vec<String>,
    pub url: Option<String>,
    /// Its rules. They have a seal of their own, so that they can change while it runs.
    pub guard: Preset,
    /// What is started, as sorted JSON. It has none of the keys that guard it.
    pub canonical: String,
}

impl Server {
    /// The `cwd` of a server that runs wherever its client starts it.
    pub const CLIENTS_DIRECTORY: &str = ".";

    pub(crate) fn read(mut table: toml::Table) -> Result<Self, String> {
        TableReader::new(table.clone(), "").only(&[&["name"], LOCAL_KEYS, mcp::config::KEYS].concat())?;
        let guarding: toml::Table = mcp::config::KEYS.iter().filter_map(|key| table.remove_entry(*key)).collect();
        let canonical = canonical(&table);
        let mut table = TableReader::new(table, "");
        let name: String = table.required("name")?;
        if !is_name(&name) {
            return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
        }
        let url = guarding.get("url").map(|url| url.as_str().unwrap_or_default().to_owned());
        if let Some(key) = LOCAL_KEYS.iter().find(|key| url.is_some() && table.has(key)) {
            return Err(table.problem(key, "is for a local server, and this one has a `url`"));
        }
        let server = Self {
            guard: read_guard(&name, guarding)?,
            name,
            command: if url.is_some() { String::new() } else { table.required("command")? },
            args: table.or_default("args")?,
            env: table.or_default("env")?,
            path: table.optional("path")?,
            cwd: table.optional("cwd")?,
            pass_env: table.or_default("pass_env")?,
            presets: table.or_default("presets")?,
            confine: table.or_default("confine")?,
            allow_read: read_paths(&mut table, "allow_read")?,
            allow_write: read_paths(&mut table, "allow_write")?,
            url,
            canonical,
        };
        if !server.env.iter().all(|variable| is_name(variable)) {
            return Err(table.problem("env", "may hold only variables' names, never their values"));
        }
        if !(server.confine || server.allow_read.is_empty() && server.allow_write.is_empty()) {
            return Err("`allow_read` and `allow_write` need `confine = true`".to_owned());
        }
        match server.cwd.as_deref() {
            Some(_) if server.confine => {
                Err(table.problem("cwd", "cannot go with `confine`, which has a directory of its own"))
            }
            Some(cwd) if cwd != Self::CLIENTS_DIRECTORY && !is_from_root_or_home(cwd) => {
                Err(table.problem("cwd", "must start with / or ~/, or be \".\" for the client's directory"))
            }
            _ => Ok(server),
        }
    }

    pub fn is_name(name: &str) -> bool {
        is_name(name)
    }

    pub fn secret_name(server: &str, variable: &str) -> String {
        format!("{}/{variable}", guard_name(server))
    }

    /// Those that it is started with.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.env.iter().map(|variable| Self::secret_name(&self.name, variable))
    }

    /// Those too that the vault adds to a remote server's requests, or signs in with.
    pub fn all_secrets(&self) -> impl Iterator<Item = String> {
        self.secrets().chain(self.guard.secrets().into_iter().chain(self.guard.client_secret()).map(str::to_owned))
    }

    pub fn remote(&self) -> Option<&Remote> {
        match &self.guard.destination {
            Destination::Mcp(destination) => destination.remote(),
            _ => None,
        }
    }

    /// Or a remote server's URL.
    pub fn command_line(&self) -> String {
        let words = [&self.command].into_iter().chain(&self.args).map(|word| shell_word(word));
        self.url.clone().unwrap_or_else(|| words.collect::<Vec<_>>().join(" "))
    }

    /// Those in its arguments, or in its URL and headers.
    pub fn inline_keys(&self) -> InlineKeys {
        let mut keys = self.guard.inline_keys.clone();
        keys.find_in_arguments(&self.args);
        keys
    }

    /// As `command_line`, for what is kept or shown beyond a prompt.
    pub fn shown_command_line(&self) -> String {
        let keys = self.inline_keys();
        let shown = |word: &String| without_queries(&keys.hide_in(word));
        let words = [&self.command].into_iter().chain(&self.args).map(|word| shell_word(&shown(word)));
        self.url.as_ref().map_or_else(|| words.collect::<Vec<_>>().join(" "), shown)
    }

    /// Labelled lines for its owner, of what is started.
    pub fn describe(&self) -> Vec<Field> {
        if self.url.is_some() {
            return Vec::new();
        }
        let mut fields = vec![Field::new("Gets", all_of(&self.env)), Field::new("Command", self.command_line())];
        fields.extend(self.path.iter().map(|path| Field::new("PATH", path)));
        fields.extend(self.cwd.as_deref().map(|cwd| {
            Field::new("Runs in", if cwd == Self::CLIENTS_DIRECTORY { "its client's directory" } else { cwd })
        }));
        fields.extend(self.confine.then(|| Field::new("Confined", "yes")));
        let lists = [
            ("Also inherits", &self.pass_env),
            ("Uses the presets", &self.presets),
            ("Also reads", &self.allow_read),
            ("Also writes", &self.allow_write),
        ];
        for (label, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
            fields.push(Field::new(label, all_of(list)));
        }
        fields
    }
}

/// With no `approval`, the rules allow all that the server could do without us.
fn read_guard(server: &str, mut keys: toml::Table) -> Result<Preset, String> {
    if !keys.contains_key("approval") {
        keys.insert("approval".to_owned(), Approval::Auto.to_string().into());
        for key in ["allow_sampling", "allow_elicitation"] {
            keys.entry(key).or_insert(true.into());
        }
    }
    keys.insert("name".to_owned(), guard_name(server).into());
    keys.insert("type".to_owned(), mcp::rules::KIND.into());
    Preset::read(keys)
}

fn is_from_root_or_home(path: &str) -> bool {
    path.starts_with('/') || path.starts_with("~/")
}

/// A client starts a server in any directory, so a relative path could mean anything.
fn read_paths(table: &mut TableReader, key: &str) -> Result<Vec<String>, String> {
    let paths: Vec<String> = table.or_default(key)?;
    if paths.iter().all(|path| is_from_root_or_home(path)) {
        Ok(paths)
    } else {
        Err(table.problem(key, "may hold only paths that start with / or ~/"))
    }
}
