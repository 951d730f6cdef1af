//! The command that starts a local server, either directly or under `exec`.

use std::path::{Path, PathBuf};
use std::process::Command;

use admin::files::private_directory;
use admin::{Home, WrappedServer};
use anyhow::{Context, Result};
use nix::unistd::getuid;
use policy::{Confinement, LocalCommand};

use super::start::LocalStart;

/// A service's server has the rights of the service's user. Unconfined, any tool that reads a file could hand the store
/// to the caller.
pub fn is_confined(local: &LocalCommand, caller_uid: Option<u32>) -> bool {
    caller_uid.is_some() || local.confinement().is_some()
}

/// `None` for a remote server. The supervisor adds the variables that hold its secrets.
/// `caller_uid` is the user of a service that the server is started for.
pub fn local_command(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    start: &LocalStart,
    caller_uid: Option<u32>,
) -> Result<Option<Command>> {
    let (Some(program), Some(local)) = (&wrapped.program, wrapped.server.local()) else { return Ok(None) };
    let name = &wrapped.server.name;
    let is_confined = is_confined(local, caller_uid);
    let is_under_exec = is_confined || local.needs_exec();
    let mut command = if is_under_exec { sandbox::binary::command()? } else { Command::new(program) };
    command.current_dir(&start.directory).env_clear().envs(&start.variables);
    if is_under_exec {
        command.arg("--config-dir").arg(home.dir()).arg("exec").arg(format!("--for-server={name}"));
        command.args(caller_uid.map(|uid| format!("--for-uid={uid}")));
        command.args(local.presets.iter().map(|preset| format!("--preset={preset}")));
        if is_confined {
            confine(&mut command, &directory_name(name, caller_uid), local, start)?;
        }
        command.arg("--").arg(program);
    }
    command.args(&local.args);
    Ok(Some(command))
}

/// Each user of a service gets a directory of their own, so that none reads what the server wrote for another.
/// The endings keep two servers' names apart, and keep the directory of a server that is named `..` inside `servers/`.
fn directory_name(server: &str, caller_uid: Option<u32>) -> String {
    match caller_uid {
        Some(uid) if uid != getuid().as_raw() => format!("{server}.uid-{uid}"),
        _ => format!("{server}.d"),
    }
}

/// A confined server can write in its directory, so it gets a directory of its own.
/// Its caches are there too, since a confined agent that could write a cache could have the server load its code.
fn confine(command: &mut Command, directory_name: &str, local: &LocalCommand, start: &LocalStart) -> Result<()> {
    let user_home = std::env::home_dir().context("HOME is not set")?;
    let caches = start.variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let directory = caches.unwrap_or(user_home.join(".cache")).join("mcp-warden/servers").join(directory_name);
    private_directory(&directory)?;
    command
        .current_dir(&directory)
        .env("PWD", &directory)
        .env("XDG_CACHE_HOME", directory.join("cache"))
        .arg("--confine=landlock");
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
