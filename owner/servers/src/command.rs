//! The command that starts a local server, either directly or under `exec`.

use std::path::{Path, PathBuf};
use std::process::Command;

use admin::files::private_directory;
use admin::{Home, WrappedServer};
use anyhow::{Context, Result};
use policy::{Confinement, LocalCommand};

use super::start::LocalStart;

/// `None` for a remote server. The supervisor adds the variables that hold its secrets.
pub fn local_command(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    start: &LocalStart,
    must_confine: bool,
) -> Result<Option<Command>> {
    let (Some(program), Some(local)) = (&wrapped.program, wrapped.server.local()) else { return Ok(None) };
    let name = &wrapped.server.name;
    let is_confined = must_confine || local.confinement().is_some();
    let is_under_exec = must_confine || local.needs_exec();
    let mut command = if is_under_exec { sandbox::binary::command()? } else { Command::new(program) };
    command.current_dir(&start.directory).env_clear().envs(&start.variables);
    if is_under_exec {
        command.arg("--config-dir").arg(home.dir()).arg("exec").arg(format!("--for-server={name}"));
        command.args(local.presets.iter().map(|preset| format!("--preset={preset}")));
        if is_confined {
            confine(&mut command, name, local, start)?;
        }
        command.arg("--").arg(program);
    }
    command.args(&local.args);
    Ok(Some(command))
}

/// A confined server can write in its directory, so it gets a directory of its own.
/// Its caches are there too, since a confined agent that could write a cache could have the server load its code.
fn confine(command: &mut Command, name: &str, local: &LocalCommand, start: &LocalStart) -> Result<()> {
    let user_home = std::env::home_dir().context("HOME is not set")?;
    let caches = start.variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    // The `.d` keeps the directory of a server that is named `..` inside `servers/`.
    let directory = caches.unwrap_or(user_home.join(".cache")).join(format!("mcp-warden/servers/{name}.d"));
    private_directory(&directory)?;
    command
        .current_dir(&directory)
        .env("PWD", &directory)
        .env("XDG_CACHE_HOME", directory.join("cache"))
        .arg("--confine");
    command.args(local.env.iter().chain(&local.pass_env).map(|variable| format!("--pass-env={variable}")));
    let Some(Confinement { allow_read, allow_write }) = local.confinement() else { return Ok(()) };
    for (flag, paths) in [("--allow-read", allow_read), ("--allow-write", allow_write)] {
        for path in paths {
            command
                .arg(flag)
                .arg(path.strip_prefix("~/").map_or(Path::new(path).to_owned(), |rest| user_home.join(rest)));
        }
    }
    Ok(())
}
