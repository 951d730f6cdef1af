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
    pub transport: Transport,
    /// What a client may send to the server. The rules have a seal of their own, so that they can change while it runs.
    pub rules: Preset,
    /// What is started, as sorted JSON. It has none of the keys of `rules`.
    pub canonical: String,
}

#[derive(Debug, Clone)]
pub enum Transport {
    /// A process that speaks MCP on its standard input and output.
    Local(Box<LocalCommand>),
    /// How the vault signs in at the URL is in the destination of the server's `rules`, and is sealed with them.
    Remote { url: String },
}

/// How a local server is started.
#[derive(Debug, Clone)]
pub struct LocalCommand {
    pub command: String,
    pub args: Vec<String>,
    /// The variables whose values are in the store.
    pub env: Vec<String>,
    /// The `PATH` in which the command is found, and which the server gets.
    pub path: Option<String>,
    /// Variables that the server inherits from whoever starts it, whatever their names and values.
    pub pass_env: Vec<String>,
    /// The presets whose placeholders the server gets.
    pub presets: Vec<String>,
    pub directory: WorkingDirectory,
}

/// Where a local server runs, by its keys `cwd` and `confine`, which exclude each other.
#[derive(Debug, Clone)]
pub enum WorkingDirectory {
    /// The entry has neither key.
    Unset,
    /// Wherever the server's client starts it.
    Clients,
    /// A path that is absolute, or starts with `~/`.
    Fixed(String),
    /// A directory of the server's own, in a sandbox.
    Confined(Confinement),
}

/// What a confined server can reach besides its own directory.
#[derive(Debug, Clone)]
pub struct Confinement {
    pub allow_read: Vec<String>,
    pub allow_write: Vec<String>,
}

impl LocalCommand {
    /// The command, and then its arguments.
    pub fn words(&self) -> impl Iterator<Item = &String> {
        [&self.command].into_iter().chain(&self.args)
    }

    pub fn confinement(&self) -> Option<&Confinement> {
        match &self.directory {
            WorkingDirectory::Confined(confinement) => Some(confinement),
            _ => None,
        }
    }

    /// Whether the server is started through `exec`, for its sandbox or for its proxy.
    pub fn needs_exec(&self) -> bool {
        self.confinement().is_some() || !self.presets.is_empty()
    }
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

    /// `None` for a remote server.
    pub fn local(&self) -> Option<&LocalCommand> {
        match &self.transport {
            Transport::Local(local) => Some(local),
            Transport::Remote { .. } => None,
        }
    }

    /// How the vault reaches a remote server, and signs in to it. `None` for a local server.
    pub fn remote(&self) -> Option<&Remote> {
        match &self.rules.destination {
            Destination::Mcp(destination) => destination.remote(),
            _ => None,
        }
    }

    /// The variables whose values are in the store. A remote server has none.
    pub fn stored_variables(&self) -> &[String] {
        self.local().map_or(&[], |local| &local.env)
    }

    /// The names of the secrets that the server is started with.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.stored_variables().iter().map(|variable| Self::secret_name(&self.name, variable))
    }

    /// As `secrets`, and also the secrets that the vault adds to a remote server's requests, or signs in with.
    pub fn all_secrets(&self) -> impl Iterator<Item = String> {
        self.secrets().chain(self.rules.secrets().into_iter().chain(self.rules.client_secret()).map(str::to_owned))
    }

    /// A local server's command line, or a remote server's URL.
    pub fn command_line(&self) -> String {
        self.command_line_with(str::to_owned)
    }

    /// The keys that are written in the server's arguments, or in its URL and headers.
    pub fn inline_keys(&self) -> InlineKeys {
        let mut keys = self.rules.inline_keys.clone();
        if let Some(local) = self.local() {
            keys.find_in_arguments(&local.args);
        }
        keys
    }

    /// As `command_line`, without inline keys and queries, for what is kept or shown beyond a prompt.
    pub fn shown_command_line(&self) -> String {
        let keys = self.inline_keys();
        self.command_line_with(|word| without_queries(&keys.hide_in(word)))
    }

    fn command_line_with(&self, show: impl Fn(&str) -> String) -> String {
        match &self.transport {
            Transport::Local(local) => local.words().map(|word| shell_word(&show(word))).collect::<Vec<_>>().join(" "),
            Transport::Remote { url } => show(url),
        }
    }
}
