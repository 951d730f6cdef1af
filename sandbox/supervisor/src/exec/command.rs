//! Starting the command, and staying as its parent until it ends.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::Command;

use anyhow::Result;
use nix::unistd::Pid;
use plan::Environment;
use protocol::text::visible;
use sandbox::command::Sandbox;
use sandbox::supervisor::{self, Ending};

use super::options::Options;
use crate::output::tell;

/// As shells have them.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

pub fn run_command(
    options: &Options,
    words: &[OsString],
    environment: &Environment,
    sandbox: Option<&Sandbox>,
) -> Result<Ending> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(environment.variables());
    sandbox::spawn::ends_with_us(&mut command);
    supervisor::catch_signals()?;
    let has_own_group = options.needs_namespaces() && sandbox::foreground::is_interactive();
    let started = match sandbox {
        Some(sandbox) => sandbox.spawn(command, has_own_group),
        None => command.spawn().map(|child| Pid::from_raw(child.id().cast_signed())),
    };
    match started {
        Ok(child) => {
            // Only now, since the command would inherit the limits.
            sandbox::harden()?;
            sandbox::descriptors::raise_limit();
            // Killed along with `run`, this process would leave its temporary files and the server's helpers behind.
            if options.server.is_some() {
                supervisor::kill_child_when_parent_ends(child)?;
            }
            if has_own_group { supervisor::wait_for_foreground(child) } else { supervisor::wait_for(child) }
        }
        Err(error) => {
            tell(format!("Error: cannot run {}: {error}", visible(&words[0].to_string_lossy())));
            Ok(Ending::Exited(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }))
        }
    }
}
