//! Wrapped servers: their entry, their program, and the variables that need `pass_env`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use plan::server::is_withheld;
use plan::{find_program, given_environment};
use policy::{Approval, Server};
use protocol::text::{some_of, visible};
use toml_edit::{Array, Table, value};
use vault::{Catalog, LoadedPreset, WrappedServer};

/// A server creates such a file if it is missing.
const DATA_FILE_ENDINGS: [&str; 7] = [".db", ".duckdb", ".json", ".jsonl", ".log", ".sqlite", ".sqlite3"];

pub struct NewServer<'a> {
    pub name: &'a str,
    /// The command and its arguments.
    pub words: &'a [String],
    pub env: &'a [String],
    pub pass_env: Vec<String>,
    /// By default our own, so that the command means the same whichever client starts it.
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
    let command = match fixed_directory(server).filter(|_| server.command.contains('/')) {
        Some(directory) => directory.join(&server.command).to_string_lossy().into_owned(),
        None => server.command.clone(),
    };
    let program = server.url.is_none().then(|| find_program(&command, server.path.as_deref())).transpose();
    let program = program.with_context(|| format!("server `{name}` cannot start. Check its `command` and `path`"))?;
    WrappedServer::new(server, program, guard_of(catalog, name)?.clone())
}

/// The directory that the entry's `cwd` names, unless that is its client's.
pub fn fixed_directory(server: &Server) -> Option<PathBuf> {
    let cwd = server.cwd.as_deref().filter(|cwd| *cwd != Server::CLIENTS_DIRECTORY)?;
    match cwd.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, user_home)) => Some(user_home.join(rest)),
        None => Some(cwd.into()),
    }
}

/// Whether the command or an argument is a path from `directory`, be there such a file yet or not.
pub fn has_relative_path(server: &Server, directory: &Path) -> bool {
    let is_found_from_here = server.command.contains('/') && Path::new(&server.command).is_relative();
    let mut words_before = [&server.command].into_iter().chain(&server.args);
    // A module's name does not count: whoever makes a package of that name must not draw the server to it.
    let mut arguments = server.args.iter().filter(|_| words_before.next().is_some_and(|before| before != "-m"));
    is_found_from_here || arguments.any(|argument| is_relative_path(argument, directory))
}

fn is_relative_path(argument: &str, directory: &Path) -> bool {
    let starts_with_dots = |text: &str| matches!(text.split('/').next(), Some("." | ".."));
    // As in `--db=./a`, `./a:/data` and `sqlite:///./a`.
    if argument.replace(":///", ":").split(['=', ':', ',']).any(starts_with_dots) {
        return true;
    }
    let value = argument.split_once('=').map_or(argument, |(_, value)| value);
    let first = value.split('/').next().unwrap_or_default();
    if first.is_empty() || first.starts_with(['-', '@', '~']) || first.contains(':') {
        return false;
    }
    directory.join(first).exists() || DATA_FILE_ENDINGS.iter().any(|ending| value.ends_with(ending))
}

/// Whether the command finds its code by looking in `directory`, as `python -m` and `npm start` do.
fn loads_code_from(words: &[String], directory: &Path) -> bool {
    let has_module = |name: &str| {
        let top = name.split('.').next().unwrap_or_default();
        !top.is_empty() && (directory.join(format!("{top}.py")).is_file() || directory.join(top).is_dir())
    };
    let manifest = match Path::new(&words[0]).file_name().and_then(|program| program.to_str()) {
        Some("uv" | "poetry" | "pdm") => Some("pyproject.toml"),
        Some("npm" | "pnpm" | "yarn" | "bun") => Some("package.json"),
        Some("cargo") => Some("Cargo.toml"),
        _ => None,
    };
    let runs_the_project = matches!(words.get(1).map(String::as_str), Some("run" | "start"))
        && manifest.is_some_and(|manifest| directory.join(manifest).is_file())
        && !words[1..].iter().any(|word| word.starts_with('/') || word.starts_with("--with"));
    runs_the_project || words.windows(2).any(|pair| pair[0] == "-m" && has_module(&pair[1]))
}

/// The `cwd` for a new entry whose command works only in `project`.
pub fn directory_needed(words: &[String], project: &Path) -> Option<String> {
    let project = project.canonicalize().ok().filter(|project| loads_code_from(words, project))?;
    project.to_str().map(str::to_owned)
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
