//! One `[[server]]`: another MCP server, which `run` starts with its secrets in its environment.

use protocol::prompt::Field;
use protocol::text::{all_of, shell_word};

use crate::table::{TableReader, canonical};

#[derive(Debug, Clone)]
pub struct Server {
    pub name: String,
    pub command: String,
    pub args: Vec<String>,
    /// The variables whose values are in the store.
    pub env: Vec<String>,
    /// The `PATH` to find the command in, and to give it.
    pub path: Option<String>,
    /// Variables to pass on although they could load code or look like secrets.
    pub pass_env: Vec<String>,
    pub canonical: String,
}

impl Server {
    pub(crate) fn read(table: toml::Table) -> Result<Self, String> {
        let canonical = canonical(&table);
        let mut table = TableReader::new(table, "");
        table.only(&["name", "command", "args", "env", "path", "pass_env"])?;
        let server = Self {
            name: table.required("name")?,
            command: table.required("command")?,
            args: table.or_default("args")?,
            env: table.or_default("env")?,
            path: table.optional("path")?,
            pass_env: table.or_default("pass_env")?,
            canonical,
        };
        if !Self::is_name(&server.name) {
            return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
        }
        if !server.env.iter().all(|variable| Self::is_name(variable)) {
            return Err(table.problem("env", "may hold only variables' names, never their values"));
        }
        Ok(server)
    }

    pub fn is_name(name: &str) -> bool {
        (1..=100).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    }

    pub fn secret_name(server: &str, variable: &str) -> String {
        format!("server/{server}/{variable}")
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        self.env.iter().map(|variable| Self::secret_name(&self.name, variable))
    }

    pub fn command_line(&self) -> String {
        [&self.command].into_iter().chain(&self.args).map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")
    }

    /// Labelled lines for its owner.
    pub fn describe(&self) -> Vec<Field> {
        let mut fields = vec![Field::new("Gets", all_of(&self.env)), Field::new("Command", self.command_line())];
        if let Some(path) = &self.path {
            fields.push(Field::new("PATH", path));
        }
        if !self.pass_env.is_empty() {
            fields.push(Field::new("Also inherits", all_of(&self.pass_env)));
        }
        fields
    }
}
