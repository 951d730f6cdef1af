//! Starting a broker, and the desk that opens files for one session.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::Result;
use broker::{Connection, Handover};

/// The broker is a fresh process with an empty environment, so it finds nothing of ours in its memory.
pub(crate) fn broker_command(session: UnixStream, connection: Connection) -> Result<Command> {
    let (ours, brokers) = UnixStream::pair()?;
    Handover { vault: session, connection }.send(&ours)?;
    let mut log_filter = OsString::from("--log=");
    log_filter.push(std::env::var_os("RUST_LOG").unwrap_or_default());
    let mut command = sandbox::spawn::peer_command(brokers.into(), &["__broker".into(), log_filter])?;
    command.env_clear().current_dir("/");
    Ok(command)
}

pub(crate) fn files_desk_command(socket: OwnedFd) -> Result<Command> {
    sandbox::spawn::peer_command(socket, &["__desk".into(), "--files-only".into()])
}

/// Copies of this process's standard input and output.
pub(crate) fn standard_streams() -> Result<(OwnedFd, OwnedFd)> {
    Ok((std::io::stdin().as_fd().try_clone_to_owned()?, std::io::stdout().as_fd().try_clone_to_owned()?))
}

/// The process will end with the thread that starts it, and get no signal from our terminal.
pub(crate) fn detached(command: &mut Command) -> &mut Command {
    sandbox::supervisor::in_new_session(sandbox::spawn::ends_with_us(command))
}
