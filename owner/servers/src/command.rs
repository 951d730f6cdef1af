//! The command that starts a local server: its own, or that under `exec`.

use std::path::{Path, PathBuf};
use std::process::Command;

use admin::files::private_directory;
use admin::{Home, WrappedServer};
use anyhow::{Context, Result};
use policy::Server;
use secrecy::{ExposeSecret, SecretString};

use super::start::LocalStart;

/// `None` for a remote server.
pub fn local_command(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    start: &LocalStart,
    secrets: &[(String, SecretString)],
) -> Result<Option<Command>> {
    let Some(program) = &wrapped.program else { return Ok(None) };
    let server = wrapped.server;
    let is_under_exec = server.confine || !server.presets.is_empty();
    let mut command = if is_under_exec { sandbox::binary::command()? } else { Command::new(program) };
    command.current_dir(&start.directory).env_clear().envs(&start.variables);
    if is_under_exec {
        command.arg("--config-dir").arg(home.dir()).arg("exec").arg(format!("--for-server={}", server.name));
        command.args(server.presets.iter().map(|preset| format!("--preset={preset}")));
        if server.confine {
            confine(&mut command, server, start)?;
        }
        command.arg("--").arg(program);
    }
    command.args(&server.args);
    for (variable, value) in secrets {
        command.env(variable, value.expose_secret());
    }
    Ok(Some(command))
}

/// A confined server can write in its directory, so it gets one of its own.
/// Its caches are there too: one that a confined agent could write would have the server load that agent's code.
fn confine(command: &mut Command, server: &Server, start: &LocalStart) -> Result<()> {
    let user_home = std::env::home_dir().context("HOME is not set")?;
    let caches = start.variable("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    // The ending keeps a server that is named `..` inside.
    let own = caches.unwrap_or(user_home.join(".cache")).join(format!("mcp-warden/servers/{}.d", server.name));
    private_directory(&own)?;
    command.current_dir(&own).env("PWD", &own).env("XDG_CACHE_HOME", own.join("cache")).arg("--confine");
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
