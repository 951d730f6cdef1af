//! Named commands and queries that are offered as tools of their own.

use crate::check::Rules;
use crate::db::query::Query;
use crate::protocols::Allow;
use crate::ssh::command::NamedCommand;

const MAX_TOOLS: usize = 32;
const MAX_TOOL_NAME_BYTES: usize = 64;

pub struct ExposedTool {
    pub name: String,
    pub preset: String,
    pub runs: Exposed,
}

pub enum Exposed {
    Command(NamedCommand),
    Query(Query),
}

impl Exposed {
    /// The name of the command or query inside its preset.
    pub fn name(&self) -> &str {
        match self {
            Self::Command(command) => &command.name,
            Self::Query(query) => &query.name,
        }
    }

    fn prefix(&self) -> &'static str {
        match self {
            Self::Command(_) => "ssh",
            Self::Query(_) => "db",
        }
    }
}

/// Of two tools with one name, the first is offered.
pub fn exposed_tools<'a>(presets: impl Iterator<Item = &'a Rules>) -> Vec<ExposedTool> {
    let mut tools: Vec<ExposedTool> = Vec::new();
    for rules in presets {
        for runs in exposed_by(&rules.allow) {
            let name = format!("{}_{}_{}", runs.prefix(), rules.name, runs.name());
            let name = name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_");
            let is_taken = tools.iter().any(|tool| tool.name == name);
            if tools.len() < MAX_TOOLS && name.len() <= MAX_TOOL_NAME_BYTES && !is_taken {
                tools.push(ExposedTool { name, preset: rules.name.clone(), runs });
            }
        }
    }
    tools
}

fn exposed_by(allow: &Allow) -> Vec<Exposed> {
    match allow {
        Allow::Ssh(ssh) if ssh.expose_as_tools => ssh.commands.iter().cloned().map(Exposed::Command).collect(),
        Allow::Db(db) if db.expose_as_tools => db.queries.iter().cloned().map(Exposed::Query).collect(),
        _ => Vec::new(),
    }
}
