//! Moving stdio servers' secrets into the store. The client's file is replaced last, so a kill at any moment loses no key.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context as _, Result, ensure};
use protocol::config::Server;
use secrecy::SecretString;
use serde_json::{Value, json};
use vault::admin::Admin;

use super::Source;
use crate::cli::Context;
use crate::clients::{self, Format, edit};
use crate::edit::ConfigEdit;
use crate::wrap::{self, NewServer};

/// One server's entry, and the variables to take out of it.
pub struct Move<'a> {
    pub path: Vec<String>,
    pub variables: Vec<String>,
    entry: &'a Value,
}

/// Why nothing can be imported from this entry, as advice.
pub(super) fn obstacle(format: Format, entry: &Value, has_key_in_arguments: bool) -> Option<&'static str> {
    let words = command_line(entry).unwrap_or_default();
    Some(match format {
        Format::Dotenv => {
            "store it with `mcp-warden secret add`, use it through a preset or `mcp-warden server add`, and delete the line"
        }
        _ if has_key_in_arguments => {
            "the server has a key in its arguments: move that to `env` if it can read one there, then run `mcp-warden import`"
        }
        _ if entry["command"].is_null() => {
            "a remote server's key cannot be imported: use OAuth, a variable reference, or an HTTP preset"
        }
        Format::Yaml => {
            "YAML is not edited: wrap the server with `mcp-warden server add`, and point the entry at `mcp-warden run NAME`"
        }
        _ if words.is_empty() || words.iter().any(|word| word.contains("${") || word.contains("{env:")) => {
            "the client fills in part of this command: write it out in full, then run `mcp-warden import`"
        }
        _ if words[0].ends_with("mcp-warden") => {
            "the server is already wrapped: add the variable with `mcp-warden server add --force`, and delete it here"
        }
        _ => return None,
    })
}

pub(super) fn variable_at<'a>(entry: &Value, place: &'a [String]) -> Option<&'a str> {
    match place {
        [key, variable] if key == env_key(entry) && Server::is_name(variable) => Some(variable),
        _ => None,
    }
}

/// OpenCode has `environment`, and its `command` is a list.
fn env_key(entry: &Value) -> &'static str {
    if entry.get("environment").is_some() { "environment" } else { "env" }
}

fn command_line(entry: &Value) -> Option<Vec<String>> {
    let list = |value: &Value| {
        value.as_array()?.iter().map(|word| word.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
    };
    let command = entry.get("command")?;
    let Some(program) = command.as_str() else { return list(command) };
    Some(
        [vec![program.to_owned()], entry.get("args").filter(|args| !args.is_null()).map_or(Some(Vec::new()), list)?]
            .concat(),
    )
}

pub fn plan(source: &Source) -> Vec<Move<'_>> {
    let importable: Vec<_> = source.findings().into_iter().filter_map(|finding| finding.import).collect();
    let with_variables = |(path, entry): (Vec<String>, _)| {
        let variables = importable.iter().filter(|it| it.server_path == path).map(|it| it.var.clone()).collect();
        Move { path, variables, entry }
    };
    source.servers().into_iter().map(with_variables).filter(|planned| !planned.variables.is_empty()).collect()
}

/// Returns the names that the servers got.
pub fn apply(context: &Context, admin: &Admin<'_>, source: &Source, moves: &[Move<'_>]) -> Result<Vec<String>> {
    ensure!(source.path.metadata()?.nlink() == 1, "it has other hard links, which would keep the keys");
    let (mut text, mut names) = (source.file.text().replace("\r\n", "\n"), Vec::new());
    for planned in moves {
        let name = planned.wrap(context, admin)?;
        let words = [clients::our_command(context.home.dir())?, vec!["run".to_owned(), name.clone()]].concat();
        let at = |keys: &[&'static str]| {
            planned.path.iter().map(String::as_str).chain(keys.iter().copied()).collect::<Vec<_>>()
        };
        if planned.entry["command"].is_array() {
            text = edit::set(&text, source.format, &at(&["command"]), &json!(words))?;
        } else {
            text = edit::set(&text, source.format, &at(&["command"]), &json!(words[0]))?;
            text = edit::set(&text, source.format, &at(&["args"]), &json!(words[1..]))?;
        }
        for variable in &planned.variables {
            text = edit::remove(&text, source.format, &[at(&[env_key(planned.entry)]), vec![variable]].concat())?;
        }
        names.push(name);
    }
    let result = clients::parse(&text, source.format).context("the edit would damage it")?;
    let remains = |planned: &Move<'_>| {
        let env = &planned.path.iter().fold(&result, |value, key| &value[key])[env_key(planned.entry)];
        planned.variables.iter().any(|variable| env.get(variable).is_some())
    };
    ensure!(!moves.iter().any(remains), "it has a key twice in one object. Delete one of them");
    source.file.replace(&text).map(|()| names)
}

impl Move<'_> {
    /// Stores the values and adds the `[[server]]`, or finds the one that an interrupted run left.
    fn wrap(&self, context: &Context, admin: &Admin<'_>) -> Result<String> {
        let env = self.entry[env_key(self.entry)].as_object().context("it has no variables")?;
        let values: Vec<SecretString> =
            self.variables.iter().map(|variable| env[variable].as_str().unwrap_or_default().into()).collect();
        let words = command_line(self.entry).context("it has no command")?;
        let wanted = self.path.last().map(|name| protocol::text::prefix(name, 80)).unwrap_or_default();
        let wanted = wanted.replace(|sign: char| !sign.is_ascii_alphanumeric() && !"_-.".contains(sign), "-");
        let wanted = Some(wanted.trim_start_matches('-')).filter(|name| !name.is_empty()).unwrap_or("server");

        let mut config = ConfigEdit::begin(&context.home)?;
        for name in (1..).map(|number| if number == 1 { wanted.to_owned() } else { format!("{wanted}-{number}") }) {
            let secrets: Vec<_> =
                self.variables.iter().map(|variable| Server::secret_name(&name, variable)).zip(&values).collect();
            let is_same = |server: &Server| {
                server.name == name
                    && server.env == self.variables
                    && (&server.command, &server.args[..]) == (&words[0], &words[1..])
            };
            let (exists, mut is_free) = (config.has("server", &name), true);
            for (secret, value) in &secrets {
                is_free &= admin.secret_is(secret, value)?.unwrap_or(true);
            }
            if !is_free || (exists && !config.before.servers.iter().any(is_same)) {
                continue;
            }
            secrets.iter().try_for_each(|(secret, value)| admin.add_secret(secret, value))?;
            if !exists {
                let kept = env.iter().filter(|(variable, _)| !self.variables.contains(variable));
                let pass_env = kept
                    .filter(|(variable, value)| {
                        wrap::is_withheld(variable, value.as_str().unwrap_or_default()) || wrap::is_filled_in(value)
                    })
                    .map(|(variable, _)| variable.as_str());
                // Codex's list of the variables that it passes on.
                let pass_env = pass_env
                    .chain(self.entry["env_vars"].as_array().into_iter().flatten().filter_map(Value::as_str))
                    .map(str::to_owned);
                let path = env.get("PATH").and_then(Value::as_str).filter(|path| !path.contains('$'));
                config.append(
                    "server",
                    NewServer { name: &name, words: &words, env: &self.variables, pass_env: pass_env.collect(), path }
                        .table(),
                )?;
                config.save()?;
            }
            return Ok(name);
        }
        unreachable!("the numbers do not end")
    }
}
