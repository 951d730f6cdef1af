//! Wrapped servers: their entry, their program, and what they inherit.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use nix::unistd::{AccessFlags, access};
use policy::{Approval, Server};
use protocol::text::{some_of, visible};
use toml_edit::{Array, Table, value};
use vault::{Catalog, LoadedPreset, WrappedServer};

use crate::scan::detect::detect;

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
static GIVEN_ENVIRONMENT: OnceLock<Vec<(OsString, OsString)>> = OnceLock::new();

pub struct NewServer<'a> {
    pub name: &'a str,
    /// The command and its arguments.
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
            if !list.is_empty() {
                table[key] = value(Array::from_iter(list));
            }
        }
        if let Some(path) = self.path.map(str::to_owned).or(std::env::var("PATH").ok()) {
            table["path"] = value(path);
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

pub fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Server> {
    if let Some(server) = catalog.servers.iter().find(|server| server.name == name) {
        return Ok(server);
    }
    let about_this_server = format!("server `{name}`");
    if let Some(problem) = catalog.warnings.iter().find(|warning| warning.starts_with(&about_this_server)) {
        bail!("{problem}");
    }
    let names = some_of(catalog.servers.iter().map(|server| &server.name), 20);
    bail!("there is no server `{}`. Servers: {names}", visible(name))
}

pub fn guard_of<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Arc<LoadedPreset>> {
    find(catalog, name)?;
    catalog.guard_of(name).with_context(|| format!("the rules of server `{name}` did not load"))
}

pub fn resolve<'a>(catalog: &'a Catalog, name: &str) -> Result<WrappedServer<'a>> {
    let server = find(catalog, name)?;
    let program = server.url.is_none().then(|| find_program(&server.command, server.path.as_deref())).transpose();
    let program = program.with_context(|| format!("server `{name}` cannot start. Check its `command` and `path`"))?;
    WrappedServer::new(server, program, guard_of(catalog, name)?.clone())
}

/// The absolute path of `command`, looked for in `search` or else in our own `PATH`.
pub fn find_program(command: &str, search: Option<&str>) -> Result<PathBuf> {
    let search = search.map(OsString::from).or(std::env::var_os("PATH")).unwrap_or_default();
    let candidates: Vec<PathBuf> = if command.contains('/') {
        vec![std::path::absolute(command)?]
    } else {
        let directories = std::env::split_paths(&search).filter(|directory| directory.is_absolute());
        directories.map(|directory| directory.join(command)).collect()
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
        || detect(name, value).is_some()
}

/// To be called before the process drops any variable.
pub fn remember_environment() {
    GIVEN_ENVIRONMENT.get_or_init(|| std::env::vars_os().collect());
}

pub fn given_environment() -> &'static [(OsString, OsString)] {
    GIVEN_ENVIRONMENT.get().map_or(&[], Vec::as_slice)
}

/// Everything but other secrets and what could load code, unless `pass_env` names it.
pub fn inherited(server: &Server) -> Vec<(OsString, OsString)> {
    let mut variables = Vec::new();
    for (name, value) in given_environment() {
        let is_named = server.pass_env.iter().any(|passed| name == passed.as_str());
        if is_named || !is_withheld(&name.to_string_lossy(), &value.to_string_lossy()) {
            variables.push((name.clone(), value.clone()));
        }
    }
    if let Some(path) = &server.path {
        variables.push(("PATH".into(), path.into()));
    }
    variables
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
