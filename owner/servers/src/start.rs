//! The directory and the variables that a local server starts with, and which of them its starter has chosen.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use admin::starts::{self, Start, Variable};
use admin::{Admin, Home, WrappedServer};
use anyhow::{Context, Result, ensure};
use clients::entry::Entry;
use clients::wrapped_entries::WrappedEntries;
use nix::unistd::{User, getuid};
use plan::given_environment;
use plan::server::{Launch, Rules, Treatment, added_variables, is_redacted, shown};
use policy::{LocalCommand, Server, WorkingDirectory};
use protocol::text::{all_of, visible};
use zeroize::Zeroizing;

use crate::directory::has_relative_path;

/// Started in a project, `npx` and `python -m` would load the project's files. Nobody keeps code in `/`.
const NEUTRAL_DIRECTORY: &str = "/";

pub struct LocalStart {
    pub directory: PathBuf,
    /// All of the server's variables, except the secrets that come from the store.
    pub variables: BTreeMap<OsString, OsString>,
    /// The part of the start that the owner must confirm.
    pub to_confirm: Start,
    /// The starter's variables that the server does not get.
    withheld: Vec<String>,
}

/// Works out the starts of one server.
pub struct Planner<'a> {
    home: &'a Home,
    admin: &'a Admin<'a>,
    wrapped: &'a WrappedServer<'a>,
    /// This process's directory, or the project of the confined command that asks.
    directory: PathBuf,
    /// What each client's entry for the server would start `run` with.
    clients: Vec<Starter>,
    named_by_clients: Vec<String>,
}

/// What `run` is started with.
struct Starter {
    directory: PathBuf,
    /// Whether a client's entry names the directory.
    has_chosen_directory: bool,
    variables: BTreeMap<OsString, OsString>,
    /// The names of the variables that the starter has set for this server alone.
    added: Vec<String>,
}

/// The starts of a server that the owner can confirm ahead of time.
pub fn expected_starts(admin: &Admin<'_>, wrapped: &WrappedServer<'_>) -> Result<Vec<Start>> {
    Planner::new(admin.home(), admin, wrapped, None).expected()
}

impl LocalStart {
    /// One line for the client's log, so that the user can see why a server lacks a setting.
    pub fn summary(&self, server: &str, directory: &Path, is_confined: bool) -> String {
        let withheld = if self.withheld.is_empty() { "none".to_owned() } else { all_of(&self.withheld) };
        let see = if is_confined { "confined, see `allow_read`" } else { "see `cwd`" };
        visible(&format!(
            "mcp-warden: server `{server}` runs in {} ({see}). Variables withheld (see `pass_env`): {withheld}",
            directory.display()
        ))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(OsStr::new(name)).map(|value| value.to_string_lossy().into_owned())
    }

    /// The values of `pass_env` that are redacted like stored secrets.
    pub fn passed_keys(&self, server: &Server) -> Vec<Zeroizing<String>> {
        let mut keys = Vec::new();
        for name in server.local().iter().flat_map(|local| &local.pass_env) {
            keys.extend(self.variable(name).map(Zeroizing::new).filter(|value| is_redacted(name, value)));
        }
        keys
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        home: &'a Home,
        admin: &'a Admin<'a>,
        wrapped: &'a WrappedServer<'a>,
        directory: Option<PathBuf>,
    ) -> Self {
        // The directory may have been deleted, which matters only to a server that wants it.
        let directory = directory.or(std::env::current_dir().ok()).unwrap_or(NEUTRAL_DIRECTORY.into());
        let entries = WrappedEntries::find(home, &wrapped.server.name, &directory);
        entries.remember_projects();
        let (mut clients, mut named_by_clients) = (Vec::new(), Vec::new());
        for (source, entries) in entries.by_file() {
            for entry in entries {
                let project = entry.project().or(source.project.clone());
                clients.push(Starter::of_entry(&entry, project.as_ref().unwrap_or(&directory)));
                named_by_clients.extend(entry.variable_names());
            }
        }
        Self { home, admin, wrapped, directory, clients, named_by_clients }
    }

    /// Plans the start for a `run` that a client has started.
    pub fn as_started(&self) -> Result<LocalStart> {
        self.as_from_here(added_variables())
    }

    /// Plans a start with this process's directory and variables.
    fn as_from_here(&self, added: Vec<String>) -> Result<LocalStart> {
        self.plan(&Starter {
            directory: self.directory.clone(),
            has_chosen_directory: self.clients.iter().any(|client| client.has_chosen_directory),
            variables: given_environment().iter().cloned().collect(),
            added,
        })
    }

    /// Plans the start for a confined command. Its variables never leave the sandbox, so a client's entry is used.
    pub fn as_a_client_would(&self) -> Result<LocalStart> {
        let mut first = None;
        for client in &self.clients {
            let start = self.plan(client)?;
            if self.admin.is_start_confirmed(self.wrapped, &start.to_confirm)? {
                return Ok(start);
            }
            first.get_or_insert(start);
        }
        first.map_or_else(|| self.as_from_here(Vec::new()), Ok)
    }

    /// The starts that the owner can confirm ahead of time: each client's, and the last start that was refused.
    /// If there are none, the result is a start from this process.
    fn expected(&self) -> Result<Vec<Start>> {
        let mut expected = Vec::from_iter(starts::last_refused(self.home, &self.wrapped.server.name));
        for client in &self.clients {
            expected.push(self.plan(client)?.to_confirm);
        }
        if expected.is_empty() {
            let from_here = self.as_from_here(Vec::new())?.to_confirm;
            if from_here != Start::default() || !self.admin.has_confirmed_starts(self.wrapped)? {
                expected.push(from_here);
            }
        }
        Ok(expected)
    }

    fn plan(&self, starter: &Starter) -> Result<LocalStart> {
        let mut start = LocalStart {
            directory: NEUTRAL_DIRECTORY.into(),
            variables: BTreeMap::new(),
            to_confirm: Start::default(),
            withheld: Vec::new(),
        };
        if let Some(local) = self.wrapped.server.local() {
            self.choose_directory(local, starter, &mut start)?;
            self.choose_variables(local, starter, &mut start)?;
        }
        Ok(start)
    }

    fn choose_variables(&self, local: &LocalCommand, starter: &Starter, start: &mut LocalStart) -> Result<()> {
        let server = self.wrapped.server;
        let account = User::from_uid(getuid()).ok().flatten();
        let given_home = starter.variables.get(OsStr::new("HOME")).map(Path::new);
        let usual_home = given_home.filter(|given| is_users_home(given, account.as_ref(), self.home));
        let confirmed = self.admin.confirmed_starts(self.wrapped)?.unwrap_or_default();
        let mut set_for_server = starter.added.clone();
        set_for_server.extend(confirmed.iter().flat_map(|start| start.variables.keys().cloned()));
        let launch = Launch {
            name: server.name.clone(),
            words: local.words().cloned().collect(),
            env: local.env.clone(),
            pass_env: local.pass_env.clone(),
            has_path: local.path.is_some(),
            uses_exec: local.needs_exec(),
        };
        let rules = Rules {
            server: &launch,
            named_by_clients: &self.named_by_clients,
            set_for_server: &set_for_server,
            usual_home,
        };
        start.variables.extend(account.map(|account| ("SHELL".into(), account.shell.into())));
        let mut ids = Vec::new();
        for (name, value) in &starter.variables {
            let (Some(name), text) = (name.to_str(), value.to_string_lossy()) else { continue };
            match rules.treatment(name, &text) {
                Treatment::Withheld => {
                    start.withheld.extend((!rules.is_set_otherwise(name)).then(|| name.to_owned()));
                    continue;
                }
                Treatment::Passed => {}
                Treatment::Sealed => {
                    start.to_confirm.variables.insert(name.to_owned(), self.variable_to_seal(name, value)?);
                    ids.extend(rules.may_be_a_per_start_id(name, &text).then_some(name));
                }
            }
            start.variables.insert(name.into(), value.clone());
        }
        start.variables.extend(local.path.iter().map(|path| ("PATH".into(), path.into())));
        start.to_confirm = self.with_changing_ids(&start.to_confirm, &ids, &confirmed);
        Ok(())
    }

    fn variable_to_seal(&self, name: &str, value: &OsStr) -> Result<Variable> {
        let shown = shown(name, &value.to_string_lossy())?;
        let mut variable = self.admin.variable_to_seal(value, &shown.text);
        // Anyone can store a host's name as a secret, and so have it taken out.
        if variable.shown != shown.text && !shown.hosts.is_empty() {
            variable.shown += &format!(" (it leads to {})", all_of(&shown.hosts));
        }
        Ok(variable)
    }

    /// Where a start differs from a confirmed one only in `ids`, the owner is asked about all their values at once.
    fn with_changing_ids(&self, start: &Start, ids: &[&str], confirmed: &[Start]) -> Start {
        let mut to_ask = start.clone();
        for earlier in confirmed {
            let (mut with_any, mut with_earlier) = (start.clone(), start.clone());
            for (name, variable) in &earlier.variables {
                if ids.contains(&name.as_str()) && start.variables.get(name) != Some(variable) {
                    with_any.variables.insert(name.clone(), self.admin.any_id_to_seal());
                    with_earlier.variables.insert(name.clone(), variable.clone());
                }
            }
            if with_any == *earlier {
                return with_any;
            }
            if with_earlier == *earlier {
                to_ask = with_any;
            }
        }
        to_ask
    }

    fn choose_directory(&self, local: &LocalCommand, starter: &Starter, start: &mut LocalStart) -> Result<()> {
        let server = self.wrapped.server;
        if wants_starters_directory(local, starter) {
            start.directory.clone_from(&starter.directory);
            let directory =
                starter.directory.to_str().context("the server's directory has a name that is not UTF-8")?;
            start.to_confirm.directory = Some(directory.to_owned());
        } else if let Some(directory) = admin::fixed_directory(local) {
            ensure!(
                directory.is_dir(),
                "the `cwd` of server `{}`, {}, is no directory",
                server.name,
                directory.display()
            );
            start.directory = directory;
        }
        start.variables.insert("PWD".into(), start.directory.clone().into());
        Ok(())
    }
}

impl Starter {
    /// A variable that the client fills in is taken to have the value that it has here.
    fn of_entry(entry: &Entry<'_>, project: &Path) -> Self {
        let mut variables: BTreeMap<OsString, OsString> = given_environment().iter().cloned().collect();
        variables.extend(entry.literal_variables().into_iter().map(|(name, value)| (name.into(), value.into())));
        let chosen = entry.launch()["cwd"].as_str().filter(|directory| !directory.is_empty());
        let directory = chosen.and_then(|chosen| project.join(chosen).canonicalize().ok());
        let directory = directory.or(project.canonicalize().ok()).unwrap_or(project.to_owned());
        Self { directory, has_chosen_directory: chosen.is_some(), variables, added: Vec::new() }
    }
}

fn wants_starters_directory(local: &LocalCommand, starter: &Starter) -> bool {
    match &local.directory {
        WorkingDirectory::Clients => true,
        WorkingDirectory::Fixed(_) | WorkingDirectory::Confined(_) => false,
        WorkingDirectory::Unset => {
            starter.has_chosen_directory
                || starter.directory != Path::new(NEUTRAL_DIRECTORY) && has_relative_path(local, &starter.directory)
        }
    }
}

/// Interpreters load code from below HOME. HOME is the user's own if the account names it, or if our config is in it.
fn is_users_home(given: &Path, account: Option<&User>, home: &Home) -> bool {
    let holds_our_config = [".config/mcp-warden", "Library/Application Support/io.mcp-warden.mcp-warden"]
        .iter()
        .any(|usual| given.join(usual) == home.dir());
    holds_our_config || account.is_some_and(|account| account.dir == given)
}
