//! Moving stdio servers' secrets into the store. The client's file is replaced last, so a kill at any moment loses no key.

use std::os::unix::fs::MetadataExt;

use admin::Admin;
use anyhow::{Context, Result, ensure};
use policy::Server;
use secrecy::SecretString;
use serde_json::{Value, json};
use state::home::Home;

use super::entry::Entry;
use super::findings;
use super::source::Source;
use crate::clients::command::our_command;
use crate::clients::document::{self, Format};
use crate::clients::edit;
use crate::clients::known::nesting;
use crate::edit::ConfigEdit;
use crate::wrap::NewServer;

const LONGEST_NAME: usize = 80;

/// One server's entry, and the variables to take out of it.
pub struct Move<'a> {
    pub entry: Entry<'a>,
    pub variables: Vec<String>,
}

struct Secret {
    name: String,
    value: SecretString,
}

pub fn plan(source: &Source) -> Vec<Move<'_>> {
    let mut moves = Vec::new();
    for entry in source.servers() {
        let importable = findings::in_entry(source, &entry).into_iter().filter_map(|finding| finding.import);
        let variables: Vec<String> = importable.map(|importable| importable.var).collect();
        if !variables.is_empty() {
            moves.push(Move { entry, variables });
        }
    }
    moves
}

/// Returns the names that the servers got.
pub fn apply(home: &Home, admin: &Admin<'_>, source: &Source, moves: &[Move<'_>]) -> Result<Vec<String>> {
    ensure!(source.path.metadata()?.nlink() == 1, "it has other hard links, which would keep the keys");
    let mut text = source.file.text_with_unix_line_ends();
    let mut names = Vec::new();
    for planned in moves {
        let name = planned.wrap(home, admin)?;
        let mut words = our_command(home.dir())?;
        words.extend(["run".to_owned(), name.clone()]);
        text = planned.rewrite_entry(text, source.format, &words)?;
        names.push(name);
    }
    let edited = document::parse(&text, source.format).context("the edit would damage it")?;
    let keeps_a_key = moves.iter().any(|planned| planned.has_variables_in(&edited));
    ensure!(!keeps_a_key, "it has a key twice in one object. Delete one of them");
    source.file.replace(&text)?;
    Ok(names)
}

impl Move<'_> {
    /// Stores the values and adds the `[[server]]`, or finds the one that an interrupted run left. Returns its name.
    fn wrap(&self, home: &Home, admin: &Admin<'_>) -> Result<String> {
        let words = self.entry.command_line().context("it has no command")?;
        let mut config = ConfigEdit::begin(home)?;

        let wanted = server_name(self.entry.name());
        let mut name = wanted.clone();
        let mut number = 1;
        while !self.can_use_name(&name, &words, &config, admin)? {
            number += 1;
            name = format!("{wanted}-{number}");
        }

        for secret in self.secrets(&name) {
            admin.add_secret(&secret.name, &secret.value)?;
        }
        if !config.has("server", &name) {
            let pass_env = self.entry.pass_env(&self.variables);
            let path = self.entry.search_path();
            let server =
                NewServer { name: &name, words: &words, env: &self.variables, pass_env, path: path.as_deref() };
            config.append("server", server.table())?;
            config.save()?;
        }
        Ok(name)
    }

    /// Whether the name is free, or belongs to this very server with these very secrets.
    fn can_use_name(&self, name: &str, words: &[String], config: &ConfigEdit, admin: &Admin<'_>) -> Result<bool> {
        for secret in self.secrets(name) {
            if admin.secret_is(&secret.name, &secret.value)? == Some(false) {
                return Ok(false);
            }
        }
        let is_this_server = |server: &Server| {
            server.name == name
                && server.env == self.variables
                && server.command == words[0]
                && server.args == words[1..]
        };
        Ok(!config.has("server", name) || config.before.servers.iter().any(is_this_server))
    }

    fn secrets(&self, server: &str) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for variable in &self.variables {
            let value = self.entry.variable(variable).unwrap_or_default().into();
            secrets.push(Secret { name: Server::secret_name(server, variable), value });
        }
        secrets
    }

    /// The file's text, with `words` as the entry's command and without the variables that moved.
    fn rewrite_entry(&self, mut text: String, format: Format, words: &[String]) -> Result<String> {
        if self.entry.launch()["command"].is_array() {
            text = edit::set(&text, format, &self.path_to(&["command"]), &json!(words))?;
        } else {
            text = edit::set(&text, format, &self.path_to(&["command"]), &json!(words[0]))?;
            text = edit::set(&text, format, &self.path_to(&["args"]), &json!(words[1..]))?;
        }
        for variable in &self.variables {
            text = edit::remove(&text, format, &self.path_to(&[self.entry.env_key(), variable]))?;
        }
        Ok(text)
    }

    fn has_variables_in(&self, tree: &Value) -> bool {
        let env = document::value_at(tree, &self.path_to(&[self.entry.env_key()]));
        self.variables.iter().any(|variable| env.get(variable).is_some())
    }

    /// The keys that lead from the top of the file to the entry's command or variables.
    fn path_to<'a>(&'a self, inside: &[&'a str]) -> Vec<&'a str> {
        let mut path: Vec<&str> = self.entry.path.iter().map(String::as_str).collect();
        path.extend(nesting(self.entry.value));
        path.extend(inside);
        path
    }
}

/// The client's name for a server, in the characters that ours may have.
fn server_name(given: &str) -> String {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "_-.".contains(character);
    let name = protocol::text::prefix(given, LONGEST_NAME).replace(|character| !is_allowed(character), "-");
    match name.trim_start_matches('-') {
        "" => "server".to_owned(),
        name => name.to_owned(),
    }
}
