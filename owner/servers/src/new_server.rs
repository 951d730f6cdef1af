//! The `[[server]]` table of a new local server.

use plan::given_environment;
use plan::server::is_withheld;
use policy::Approval;
use toml_edit::{Array, Table, value};

pub struct NewServer<'a> {
    pub name: &'a str,
    /// The command and its arguments.
    pub words: &'a [String],
    pub env: &'a [String],
    pub pass_env: Vec<String>,
    /// The server's `PATH`. The default is this process's, so that the command is the same whichever client starts it.
    pub path: Option<&'a str>,
    pub cwd: Option<String>,
}

impl NewServer<'_> {
    pub fn table(&self) -> Table {
        let mut table = Table::new();
        table["name"] = value(self.name);
        table["command"] = value(&self.words[0]);
        for (key, list) in [("args", &self.words[1..]), ("env", self.env), ("pass_env", &self.pass_env)] {
            if !list.is_empty() {
                table[key] = value(Array::from_iter(list));
            }
        }
        if let Some(path) = self.path.map(str::to_owned).or(std::env::var("PATH").ok()) {
            table["path"] = value(path);
        }
        if let Some(cwd) = &self.cwd {
            table["cwd"] = value(cwd);
        }
        table
    }
}

/// Writes out the rules that a server has with no `approval`: its calls are logged, locked and redacted, and none is refused.
pub fn guard_allowing_all(mut table: Table) -> Table {
    table["approval"] = value(Approval::Auto.to_string());
    table["allow_sampling"] = value(true);
    table["allow_elicitation"] = value(true);
    table
}

/// The names of the present variables that a server gets only if its `pass_env` names them.
pub fn withheld_names() -> Vec<String> {
    let mut names = Vec::new();
    for (name, value) in given_environment() {
        let name = name.to_string_lossy();
        if is_withheld(&name, &value.to_string_lossy()) {
            names.push(name.into_owned());
        }
    }
    names.sort();
    names
}
