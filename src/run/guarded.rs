//! The processes of a guarded server. This one stays as their parent, and reads no message of either side.
//!
//! The client speaks with the broker, the broker with the vault, and the vault with the server.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::{Context, Result, bail};
use protocol::frame;
use protocol::guard::Handover;
use sandbox::descriptors::{receive_with_byte, send_with_byte};
use sandbox::supervisor::{self, Ending};
use sandbox::writable::Writable;
use state::home::Home;
use vault::{LocalServer, WrappedServer};
use zeroize::Zeroizing;

use super::process::RunningServer;
use crate::pair;

/// `command` is `None` for a remote server. `keys` are taken out of all that a local one says.
pub fn run(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    command: Option<Command>,
    keys: Vec<Zeroizing<String>>,
) -> Result<Ending> {
    let name = &wrapped.server.name;
    let directory = command.as_ref().and_then(Command::get_current_dir).map(|path| path.display().to_string());
    let started = command
        .map(RunningServer::start)
        .transpose()
        .with_context(|| format!("cannot start {}", wrapped.what_runs()))?;
    let (server, streams) = started.unzip();
    let vault_arguments = [&pair::arguments_of("__guard-vault", home)[..], &["--".into(), name.into()]].concat();
    let (mut vault, to_vault) = sandbox::spawn::peer(&vault_arguments)?;
    let (broker, to_broker) =
        sandbox::spawn::bare_peer(&["__guard".into(), pair::log_argument(), "--".into(), name.into()])?;
    // Only now, since the server would inherit the limits.
    sandbox::harden()?;

    send_with_byte(&to_vault, 0, &streams.map(Vec::from).unwrap_or_default())?;
    (&to_vault).write_all(&Zeroizing::new(frame::encode(&Handover { keys })?))?;
    let (input, output) =
        (std::io::stdin().as_fd().try_clone_to_owned()?, std::io::stdout().as_fd().try_clone_to_owned()?);
    send_with_byte(&to_broker, 0, &[input, output, to_vault.into()])?;

    let watcher =
        server.as_ref().map(|server| server.end_when_the_vault_says([vault.id(), broker.id()])).transpose()?;

    let ending = supervisor::wait_for(&broker)?;
    let failure = server.and_then(RunningServer::end).filter(|status| !status.success());
    // It may have been reaped with the broker.
    let _ = vault.wait();
    let _ = watcher.map(std::thread::JoinHandle::join);
    Ok(match (ending, failure) {
        (Ending::Exited(1), Some(status)) => {
            eprintln!(
                "Error: server `{name}` ended with {status}. It ran in {}, with only the variables that are meant for \
                 it. If it needs more, set `cwd` or `pass_env` in its [[server]]",
                directory.unwrap_or_default()
            );
            Ending::Exited(status.code().unwrap_or(1))
        }
        (ending, _) => ending,
    })
}

/// The vault's own start. What `run` hands over comes first on the socket, which then is the broker's.
pub fn vault(home: Home, name: &str) -> Result<()> {
    supervisor::leave_the_terminal()?;
    let socket = sandbox::spawn::parent()?;
    // Forked before any key is here.
    let desk = pair::start_desk(&home, Writable::default())?;
    sandbox::harden()?;
    let (_, streams) = receive_with_byte(&socket)?;
    let Handover { keys } = read_handover(&socket)?;
    let local = match <[OwnedFd; 4]>::try_from(streams) {
        Ok(streams) => Some(LocalServer::new(streams, &keys)),
        Err(streams) if streams.is_empty() => None,
        Err(_) => bail!("only `mcp-warden run` starts this process"),
    };
    drop(keys);
    vault::serve_guarded(&home, name, local, socket, desk)
}

fn read_handover(mut socket: &UnixStream) -> Result<Handover> {
    let mut header = [0; frame::HEADER_BYTES];
    socket.read_exact(&mut header)?;
    let mut body = Zeroizing::new(vec![0; frame::body_length::<Handover>(header)?]);
    socket.read_exact(&mut body)?;
    Ok(frame::decode(&body)?)
}
