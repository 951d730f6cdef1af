//! Wrapped servers: their entry, their program, and what they inherit.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access};
use protocol::config::Server;
use toml_edit::{Array, Table, value};
use vault::admin::Wrapped;

/// Variables through which whoever starts `run` could have the server load their code, or trust their proxy.
const DANGEROUS_PREFIXES: [&str; 12] = [
    "LD_",
    "DYLD_",
    "BASH_FUNC_",
    "PYTHON",
    "PERL",
    "RUBY",
    "NPM_CONFIG_",
    "UV_",
    "PIP_",
    "SSL",
    "OPENSSL_",
    "DOTNET_STARTUP",
];
const DANGEROUS_SUFFIXES: [&str; 6] =
    ["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_OPTIONS", "_REJECT_UNAUTHORIZED", "_PRELOAD"];
const DANGEROUS_NAMES: [&str; 9] =
    ["BASH_ENV", "ENV", "SHELLOPTS", "PS4", "NODE_PATH", "NODE_DEBUG", "CLASSPATH", "GCONV_PATH", "DOCKER_HOST"];

/// The environment as this process got it, before it dropped the variables that it distrusts.
pub static GIVEN_ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

pub struct NewServer<'a> {
    pub name: &'a str,
    pub words: &'a [String],
    pub env: &'a [String],
    pub pass_env: Vec<String>,
    /// By default our own, so that the command means the same whichever client starts it.
    pub path: Option<&'a str>,
}

impl NewServer<'_> {
    pub fn table(&self) -> Table {
        let mut table = Table::new();
        table["name"] = value(self.name);
        table["command"] = value(&self.words[0]);
        for (key, list) in [("args", &self.words[1..]), ("env", self.env), ("pass_env", &self.pass_env)] {
            table.extend((!list.is_empty()).then(|| (key, Array::from_iter(list))));
        }
        table.extend(self.path.map(str::to_owned).or(std::env::var("PATH").ok()).map(|path| ("path", path)));
        table
    }
}

pub fn resolve(server: &Server) -> Result<Wrapped<'_>> {
    let program = find_program(&server.command, server.path.as_deref());
    Wrapped::new(
        server,
        program.with_context(|| format!("server `{}` cannot start. Check its `command` and `path`", server.name))?,
    )
}

/// The absolute path of `command`, looked for in `search` or else in our own `PATH`.
pub fn find_program(command: &str, search: Option<&str>) -> Result<PathBuf> {
    let search = search.map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
    let candidates: Vec<PathBuf> = match command.contains('/') {
        true => vec![std::path::absolute(command)?],
        false => std::env::split_paths(&search)
            .filter(|directory| directory.is_absolute())
            .map(|directory| directory.join(command))
            .collect(),
    };
    let can_run = |path: &Path| path.is_file() && access(path, AccessFlags::X_OK).is_ok();
    candidates
        .into_iter()
        .find(|path| can_run(path))
        .with_context(|| format!("there is no program `{command}`, or it is not executable"))
}

pub fn is_withheld(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    DANGEROUS_NAMES.contains(&upper.as_str())
        || DANGEROUS_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        || DANGEROUS_SUFFIXES.iter().any(|suffix| upper.ends_with(suffix))
        || crate::scan::detect::detect(name, value).is_some()
}

/// Whether the client supplies this value, which may then be a secret that the server needs.
pub fn is_filled_in(value: &serde_json::Value) -> bool {
    value.as_str().is_some_and(|value| value.contains(['$', '{']))
}

/// Everything but other secrets and what could load code, unless `pass_env` names it.
pub fn inherited(server: &Server) -> Vec<(OsString, OsString)> {
    let passes = |(name, value): &&(OsString, OsString)| {
        server.pass_env.iter().any(|passed| name == passed.as_str())
            || !is_withheld(&name.to_string_lossy(), &value.to_string_lossy())
    };
    let path = server.path.as_ref().map(|path| ("PATH".into(), path.into()));
    GIVEN_ENVIRONMENT.get().into_iter().flatten().filter(passes).cloned().chain(path).collect()
}
