//! One server's entry in a client's file.

use std::path::PathBuf;

use serde_json::Value;

use crate::known::{Client, nesting};
use crate::references::has_reference;
use crate::remote;

pub struct Entry<'a> {
    pub client: &'static Client,
    /// The keys that lead to the entry. The last is the server's name.
    pub path: Vec<String>,
    pub value: &'a Value,
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }

    /// The part of the entry that has the command and variables, or the URL.
    pub fn launch(&self) -> &'a Value {
        nesting(self.value).map_or(self.value, |key| &self.value[key])
    }

    /// The keys that lead from the top of the file to [`Self::launch`].
    pub fn path_to_launch(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).chain(nesting(self.value)).collect()
    }

    pub fn is_remote(&self) -> bool {
        self.launch()["command"].is_null() && remote::url_key(self.launch()).is_some()
    }

    /// The key that holds the entry's variables. OpenCode calls it `environment`.
    pub fn env_key(&self) -> &'static str {
        if self.launch().get("environment").is_some() { "environment" } else { "env" }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.launch()[self.env_key()][name].as_str()
    }

    /// The variables that the client sets for the server, or is told to pass on to it.
    pub fn variable_names(&self) -> Vec<String> {
        let set = self.launch()[self.env_key()].as_object().into_iter().flatten().map(|(name, _)| name.clone());
        set.chain(self.passed_on()).collect()
    }

    /// The variables in which the client fills in nothing, with their values.
    pub fn literal_variables(&self) -> Vec<(String, String)> {
        let mut literal = Vec::new();
        for (name, value) in self.launch()[self.env_key()].as_object().into_iter().flatten() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            if !has_reference(self.client, &value) {
                literal.push((name.clone(), value));
            }
        }
        literal
    }

    /// Codex's list of the variables that it passes on.
    fn passed_on(&self) -> impl Iterator<Item = String> {
        self.launch()["env_vars"].as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned)
    }

    /// Claude Code keeps a project's entries in the user's file too, under the project's path.
    pub fn project(&self) -> Option<PathBuf> {
        match self.path.as_slice() {
            [first, project, ..] if first == "projects" && project.starts_with('/') => Some(project.into()),
            _ => None,
        }
    }

    /// The command and its arguments, if they are all strings.
    pub fn command_line(&self) -> Option<Vec<String>> {
        let command = &self.launch()["command"];
        // OpenCode's `command` is the whole list.
        let Some(program) = command.as_str() else { return strings(command) };
        let mut words = vec![program.to_owned()];
        if !self.launch()["args"].is_null() {
            words.extend(strings(&self.launch()["args"])?);
        }
        Some(words)
    }

    /// The variables that the client goes on setting once `moved` are in the store, and that `run` might withhold.
    pub fn pass_env(&self, moved: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        if let Some(variables) = self.launch()[self.env_key()].as_object() {
            for (name, value) in variables {
                let value = value.as_str().unwrap_or_default();
                // What the client fills in may turn out to be a secret.
                let may_be_filled_in = value.contains(['$', '{']);
                if !moved.contains(name) && (may_be_filled_in || plan::server::is_withheld(name, value)) {
                    names.push(name.clone());
                }
            }
        }
        names.extend(self.passed_on());
        names
    }

    /// The `PATH` that the server gets from the client, if the entry sets one.
    pub fn search_path(&self) -> Option<String> {
        let given = self.variable("PATH").filter(|path| !path.contains('$'))?;
        match std::env::var("PATH") {
            Ok(inherited) if self.client.appends_to_path() => Some(format!("{inherited}:{given}")),
            _ => Some(given.to_owned()),
        }
    }
}

fn strings(list: &Value) -> Option<Vec<String>> {
    list.as_array()?.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}
