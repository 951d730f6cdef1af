//! Moving servers' secrets into the store. The client's file is replaced last, so a kill at any moment loses no key.

use std::os::unix::fs::MetadataExt;

use admin::edit::ConfigEdit;
use admin::{Admin, Home};
use anyhow::{Context, Result, ensure};
use clients::command::our_command;
use clients::document;
use clients::entry::Entry;
use clients::source::Source;
use policy::{EntryId, Server};
use secrecy::SecretString;
use servers::NewServer;
use toml_edit::Table;

use super::findings;
use super::remote::RemoteServer;
use super::rewrite::{Rewrite, has_leftovers};

const LONGEST_NAME: usize = 80;

/// One server's entry, and the variables or headers to take out of it.
pub struct Move<'a> {
    pub entry: Entry<'a>,
    pub variables: Vec<String>,
    pub remote: Option<RemoteServer<'a>>,
    /// The entry's project, if the command finds its code there.
    pub cwd: Option<String>,
}

pub(crate) fn plan(source: &Source) -> Vec<Move<'_>> {
    let mut moves = Vec::new();
    for entry in source.servers() {
        let importable = findings::in_entry(source, &entry).into_iter().filter_map(|finding| finding.import);
        let variables: Vec<String> = importable.map(|importable| importable.var).collect();
        if !variables.is_empty() {
            let remote = RemoteServer::read(&entry, &variables).ok().filter(|_| entry.is_remote());
            let project = entry.project().or(source.project.clone()).filter(|_| entry.launch()["cwd"].is_null());
            let words = entry.command_line().filter(|words| !words.is_empty());
            let cwd = words.zip(project).and_then(|(words, project)| servers::directory_needed(&words, &project));
            moves.push(Move { entry, variables, remote, cwd });
        }
    }
    moves
}

/// Returns the names that the servers got.
pub(crate) fn apply(home: &Home, admin: &Admin<'_>, source: &Source, moves: &[Move<'_>]) -> Result<Vec<String>> {
    ensure!(source.path.metadata()?.nlink() == 1, "it has other hard links, which would keep the keys");
    let mut text = source.file.text_with_unix_line_ends();
    let mut names = Vec::new();
    for planned in moves {
        let name = planned.wrap(home, admin)?;
        if let Some(project) = &source.project {
            admin::starts::note_project(home, &name, project)?;
        }
        let mut words = our_command(home.dir())?;
        words.extend(["run".to_owned(), name.clone()]);
        let rewrite = Rewrite { entry: &planned.entry, format: source.format, words: &words };
        text = match planned.remote {
            Some(_) => rewrite.remote(&text)?,
            None => rewrite.local(&text, &planned.variables)?,
        };
        names.push(name);
    }
    let edited = document::parse(&text, source.format).context("the edit would damage it")?;
    let keeps_a_key = moves.iter().any(|planned| has_leftovers(&planned.entry, &planned.variables, &edited));
    ensure!(!keeps_a_key, "it has a key twice in one object. Delete one of them");
    for name in &names {
        admin::starts::note_importing(home, name)?;
    }
    source.file.replace(&text)?;
    Ok(names)
}

impl Move<'_> {
    /// The variables of the present environment that the server will no longer get.
    pub fn withheld_variables(&self) -> Vec<String> {
        let pass_env = self.entry.pass_env(&self.variables);
        let mut withheld = servers::withheld_names();
        withheld.retain(|name| !self.variables.contains(name) && !pass_env.contains(name));
        withheld
    }

    /// Stores the values and adds the `[[server]]`, unless an interrupted import has added it. Returns its name.
    fn wrap(&self, home: &Home, admin: &Admin<'_>) -> Result<String> {
        let mut config = ConfigEdit::begin(home)?;

        let wanted = server_name(self.entry.name());
        let mut name = wanted.clone();
        let mut number = 1;
        while !self.can_use_name(&name, &config, admin)? {
            number += 1;
            name = format!("{wanted}-{number}");
        }

        for (secret, value) in self.secrets(&name) {
            admin.import_secret(&secret, &value)?;
        }
        if !config.has(&EntryId::server(&name)) {
            config.put(&EntryId::server(&name), self.table(&name)?)?;
            config.save()?;
        }
        Ok(name)
    }

    fn table(&self, name: &str) -> Result<Table> {
        if let Some(remote) = &self.remote {
            return Ok(remote.table(name));
        }
        let words = self.entry.command_line().context("it has no command")?;
        let pass_env = self.entry.pass_env(&self.variables);
        let path = self.entry.search_path();
        let server = NewServer {
            name,
            words: &words,
            env: &self.variables,
            pass_env,
            path: path.as_deref(),
            cwd: self.cwd.clone(),
        };
        Ok(servers::guard_allowing_all(server.table()))
    }

    /// Whether the name is free, or belongs to this very server with these very secrets.
    fn can_use_name(&self, name: &str, config: &ConfigEdit, admin: &Admin<'_>) -> Result<bool> {
        for (secret, value) in self.secrets(name) {
            if admin.secret_is(&secret, &value)? == Some(false) {
                return Ok(false);
            }
        }
        let is_this_server = |server: &Server| server.name == name && self.is_same_as(server);
        Ok(!config.has(&EntryId::server(name)) || config.before.servers.iter().any(is_this_server))
    }

    /// The server's rules are not compared: the owner may have changed them, and earlier releases wrote none.
    fn is_same_as(&self, server: &Server) -> bool {
        if let Some(remote) = &self.remote {
            return remote.is_same_as(server);
        }
        let words = self.entry.command_line().unwrap_or_default();
        server.local().is_some_and(|local| local.env == self.variables && local.words().eq(&words))
    }

    /// The values to store, each with its name in the store.
    fn secrets(&self, server: &str) -> Vec<(String, SecretString)> {
        if let Some(remote) = &self.remote {
            return remote.secrets(server);
        }
        let value_of = |variable: &str| self.entry.variable(variable).unwrap_or_default().into();
        self.variables.iter().map(|variable| (Server::secret_name(server, variable), value_of(variable))).collect()
    }
}

/// The client's name for a server, reduced to the characters that a `[[server]]`'s name may have.
fn server_name(given: &str) -> String {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    let name = protocol::text::prefix(given, LONGEST_NAME).replace(|character| !is_allowed(character), "-");
    match name.trim_start_matches('-') {
        "" => "server".to_owned(),
        name => name.to_owned(),
    }
}
