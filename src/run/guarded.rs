//! The processes of a guarded server. This one stays as their parent, and reads no message of either side.
//!
//! The client speaks with the broker, the broker with the vault, and the vault with the server.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use protocol::frame;
use protocol::guard::Handover;
use sandbox::descriptors::{receive_with_byte, send_with_byte};
use sandbox::stand_in::{self, Ending};
use secrecy::{ExposeSecret, SecretString};
use state::home::Home;
use vault::{LocalServer, WrappedServer};
use zeroize::Zeroizing;

use crate::pair;
use crate::writable::Writable;

/// How long a server has to end once its input has closed, and again once it is told to.
const TIME_TO_END: Duration = Duration::from_secs(2);

struct RunningServer {
    pid: Pid,
    ended: Receiver<std::io::Result<ExitStatus>>,
}

/// `command` is `None` for a remote server.
pub fn run(
    home: &Home,
    wrapped: &WrappedServer<'_>,
    command: Option<Command>,
    variables: Vec<(String, SecretString)>,
) -> Result<Ending> {
    let name = &wrapped.server.name;
    let started =
        command.map(start_server).transpose().with_context(|| format!("cannot start {}", wrapped.what_runs()))?;
    let (server, streams) = started.unzip();
    let vault_arguments = [&pair::arguments_of("__guard-vault", home)[..], &["--".into(), name.into()]].concat();
    let (mut vault, to_vault) = sandbox::spawn::peer(&vault_arguments)?;
    let (broker, to_broker) =
        sandbox::spawn::bare_peer(&["__guard".into(), pair::log_argument(), "--".into(), name.into()])?;
    // Only now, since the server would inherit the limits.
    sandbox::harden()?;

    send_with_byte(&to_vault, 0, &streams.map(Vec::from).unwrap_or_default())?;
    let keys = variables.into_iter().map(|(_, value)| Zeroizing::new(value.expose_secret().to_owned())).collect();
    (&to_vault).write_all(&Zeroizing::new(frame::encode(&Handover { keys })?))?;
    let (input, output) =
        (std::io::stdin().as_fd().try_clone_to_owned()?, std::io::stdout().as_fd().try_clone_to_owned()?);
    send_with_byte(&to_broker, 0, &[input, output, to_vault.into()])?;

    let ending = stand_in::wait_for(&broker)?;
    let failure = server.and_then(RunningServer::end).filter(|status| !status.success());
    // It may have been reaped with the broker.
    let _ = vault.wait();
    Ok(match (ending, failure) {
        (Ending::Exited(1), Some(status)) => {
            eprintln!("Error: server `{name}` ended with {status}");
            Ending::Exited(status.code().unwrap_or(1))
        }
        (ending, _) => ending,
    })
}

/// Gives our ends of its standard input, output and error too.
fn start_server(mut command: Command) -> Result<(RunningServer, [OwnedFd; 3])> {
    let [(its_input, input), (output, its_output), (errors, its_errors)] =
        [std::io::pipe()?, std::io::pipe()?, std::io::pipe()?];
    command.stdin(its_input).stdout(its_output).stderr(its_errors);
    let (has_started, started) = mpsc::channel();
    let (has_ended, ended) = mpsc::channel();
    // The thread that starts it must outlive it, and must be the one that waits for it.
    std::thread::spawn(move || {
        let child = sandbox::spawn::ends_with_us(&mut command).spawn();
        drop(command);
        match child {
            Ok(mut child) => drop((has_started.send(Ok(child.id())), has_ended.send(child.wait()))),
            Err(error) => drop(has_started.send(Err(error))),
        }
    });
    let pid = Pid::from_raw(started.recv()??.cast_signed());
    Ok((RunningServer { pid, ended }, [input.into(), output.into(), errors.into()]))
}

impl RunningServer {
    /// Its input closes with the vault's session. Gives its status if it ends by itself.
    fn end(self) -> Option<ExitStatus> {
        if let Ok(status) = self.ended.recv_timeout(TIME_TO_END) {
            return status.ok();
        }
        let _ = kill(self.pid, Signal::SIGTERM);
        if self.ended.recv_timeout(TIME_TO_END).is_err() {
            let _ = kill(self.pid, Signal::SIGKILL);
        }
        None
    }
}

/// The vault's own start. What `run` hands over comes first on the socket, which then is the broker's.
pub fn vault(home: Home, name: &str) -> Result<()> {
    stand_in::leave_the_terminal()?;
    let socket = sandbox::spawn::parent()?;
    // Forked before any key is here.
    let desk = pair::start_desk(&home, Writable::default())?;
    sandbox::harden()?;
    let (_, streams) = receive_with_byte(&socket)?;
    let Handover { keys } = read_handover(&socket)?;
    let local = match <[OwnedFd; 3]>::try_from(streams) {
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
