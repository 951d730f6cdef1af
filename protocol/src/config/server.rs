//! One `[[server]]`: another MCP server, which `run` starts with its secrets in its environment.

use super::keys::Keys;
use crate::text::{all_of, shell_word};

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
    pub(super) fn read(table: toml::Table) -> Result<Self, String> {
        let canonical = super::preset::canonical(&table);
        let mut keys = Keys::new(table, "");
        keys.only(&["name", "command", "args", "env", "path", "pass_env"])?;
        let server = Self {
            name: keys.required("name")?,
            command: keys.required("command")?,
            args: keys.or_default("args")?,
            env: keys.or_default("env")?,
            path: keys.optional("path")?,
            pass_env: keys.or_default("pass_env")?,
            canonical,
        };
        if !Self::is_name(&server.name) {
            return Err(keys.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
        }
        if !server.env.iter().all(|variable| Self::is_name(variable)) {
            return Err(keys.problem("env", "may hold only variables' names, never their values"));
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
    pub fn describe(&self) -> Vec<(&'static str, String)> {
        let mut lines = vec![("Gets", all_of(&self.env)), ("Command", self.command_line())];
        lines.extend(self.path.clone().map(|path| ("PATH", path)));
        lines.extend((!self.pass_env.is_empty()).then(|| ("Also inherits", all_of(&self.pass_env))));
        lines
    }
}
