//! One `[[server]]`: another MCP server, which `run` starts or connects to.

use detect::InlineKeys;
use protocol::text::{shell_word, without_queries};

use crate::entry::EntryId;
use crate::mcp::destination::Remote;
use crate::preset::Preset;
use crate::protocols::Destination;
use crate::server_name::is_name;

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

    pub fn is_name(name: &str) -> bool {
        is_name(name)
    }

    pub fn secret_name(server: &str, variable: &str) -> String {
        format!("{}/{variable}", EntryId::server(server))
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
}
