//! The command that starts a local server, either directly or under `exec`.

use std::path::{Path, PathBuf};
use std::process::Command;

use admin::files::private_directory;
use admin::{Home, WrappedServer};
use anyhow::{Context, Result};
use policy::Server;

use super::start::LocalStart;

/// `None` for a remote server. The supervisor adds the variables that hold its secrets.
pub fn local_command(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    start: &LocalStart,
    must_confine: bool,
) -> Result<Option<Command>> {
    let Some(program) = &wrapped.program else { return Ok(None) };
    let server = wrapped.server;
    let is_confined = must_confine || server.confine;
    let is_under_exec = is_confined || !server.presets.is_empty();
    let mut command = if is_under_exec { sandbox::binary::command()? } else { Command::new(program) };
    command.current_dir(&start.directory).env_clear().envs(&start.variables);
    if is_under_exec {
        command.arg("--config-dir").arg(home.dir()).arg("exec").arg(format!("--for-server={}", server.name));
        command.args(server.presets.iter().map(|preset| format!("--preset={preset}")));
        if is_confined {
            confine(&mut command, server, start)?;
        }
        command.arg("--").arg(program);
    }
    command.args(&server.args);
    Ok(Some(command))
}

/// A confined server can write in its directory, so it gets a directory of its own.
/// Its caches are there too, since a confined agent that could write a cache could have the server load its code.
fn confine(command: &mut Command, server: &Server, start: &LocalStart) -> Result<()> {
    let user_home = std::env::home_dir().context("HOME is not set")?;
    let caches = start.variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    // The `.d` keeps the directory of a server that is named `..` inside `servers/`.
    let directory = caches.unwrap_or(user_home.join(".cache")).join(format!("mcp-warden/servers/{}.d", server.name));
    private_directory(&directory)?;
    command
        .current_dir(&directory)
        .env("PWD", &directory)
        .env("XDG_CACHE_HOME", directory.join("cache"))
        .arg("--confine");
    command.args(server.env.iter().chain(&server.pass_env).map(|variable| format!("--pass-env={variable}")));
    for (flag, paths) in [("--allow-read", &server.allow_read), ("--allow-write", &server.allow_write)] {
        for path in paths {
            command
                .arg(flag)
                .arg(path.strip_prefix("~/").map_or(Path::new(path).to_owned(), |rest| user_home.join(rest)));
        }
    }
    Ok(())
}
