//! `run`: a wrapped server behind a broker and a vault. This process stays as their parent, and reads no message.
//!
//! The client speaks with the broker, the broker with the vault, and the vault with the server.

mod process;

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use broker::Connection;
use nix::unistd::Pid;
use protocol::operation::{Operation, ServerStart};
use protocol::session::{Ancestor, Client, FrontEnd, Open, Start};
use sandbox::supervisor::Ending;
use state::home::Home;
use zeroize::Zeroizing;

use self::process::RunningServer;
use crate::broker_process::{broker_command, standard_streams};
use crate::output::tell;
use crate::own_session::OwnSession;
use crate::vault_process::VaultProcess;

/// A server that is ready to start, but for its secrets.
pub struct Planned {
    /// What the vault checks against the server's seal before it gives the secrets.
    pub start: ServerStart,
    /// `None` for a remote server.
    pub local: Option<LocalCommand>,
    /// The keys that it gets from elsewhere than the store. They are redacted as the stored ones are.
    pub other_keys: Vec<Zeroizing<String>>,
    /// The user of a service that it is started for.
    pub uid: Option<u32>,
    /// The places that the confined command which it is started for can change.
    pub writable: Vec<PathBuf>,
}

pub struct LocalCommand {
    pub command: Command,
    /// The program, as messages name it.
    pub program: String,
    /// Printed as it starts, so that a server which misses a setting does not do so in silence.
    pub summary: String,
    pub is_confined: bool,
}

pub fn run(home: &Home, planned: Planned) -> Result<Infallible> {
    // The vault's parent is this process, and the client has started that.
    let start =
        Start { serves_other_users: false, top_of_run: Some(Ancestor::Grandparent), detaches_from_terminal: true };
    let vault = VaultProcess::spawn(home, &start)?;
    let ending = serve(&vault, planned);
    if ending.is_err() {
        vault.finish();
    }
    ending?.propagate()
}

fn serve(vault: &VaultProcess, planned: Planned) -> Result<Ending> {
    let Planned { start, local, other_keys: mut keys, uid, writable } = planned;
    let name = start.name.clone();
    let session = OwnSession::open(vault, &Open { uid, writable, ..Open::for_client(Client::Supervisor) })?;
    let secrets: Vec<(String, Zeroizing<String>)> = session.call("", Operation::StartServer(start))?;
    drop(session);

    let (mut server, mut streams, mut advice) = (None, Vec::<OwnedFd>::new(), String::new());
    if let Some(LocalCommand { mut command, program, summary, is_confined }) = local {
        tell(summary);
        command.envs(secrets.iter().map(|(variable, value)| (variable, value.as_str())));
        advice = advice_after_failure(&command, is_confined);
        let (running, its_streams) =
            RunningServer::start(command).with_context(|| format!("cannot start {program}"))?;
        (server, streams) = (Some(running), its_streams.into());
    }
    // Only now, since the server would inherit the limits.
    sandbox::harden()?;

    keys.extend(secrets.into_iter().map(|(_, value)| value));
    let open = Open { uid, keys, ..Open::for_client(Client::Broker(FrontEnd::Server(name.clone()))) };
    let session = vault.open_session(&open, streams)?;
    drop(open);
    let (input, output) = standard_streams()?;
    let broker = broker_command(session, Connection::Server { input, output })?.spawn();
    let broker = Pid::from_raw(broker.context("cannot start the broker")?.id().cast_signed());
    let watcher = server.as_ref().map(|server| server.end_when_the_vault_says([vault.pid, broker])).transpose()?;

    let ending = sandbox::supervisor::wait_for(broker)?;
    let failure = server.and_then(RunningServer::end).filter(|status| !status.success());
    vault.finish();
    let _ = watcher.map(std::thread::JoinHandle::join);
    Ok(match (ending, failure) {
        (Ending::Exited(1), Some(status)) => report_failure(&name, status, &advice),
        (ending, _) => ending,
    })
}

/// What the server lacked that it would have had if its client had started it, and how to give it that.
fn advice_after_failure(command: &Command, is_confined: bool) -> String {
    let directory = command.get_current_dir().map(|path| path.display().to_string()).unwrap_or_default();
    if is_confined {
        format!(
            "It ran confined in {directory}. If it needs a file outside the system's directories, such as its script, \
             set `confine = true` in its [[server]] and name the path in `allow_read`. If it needs a variable, name \
             that in `pass_env`"
        )
    } else {
        format!(
            "It ran in {directory}, with only the variables that are meant for it. If it needs more, set `cwd` or \
             `pass_env` in its [[server]]"
        )
    }
}

fn report_failure(name: &str, status: ExitStatus, advice: &str) -> Ending {
    tell(format!("Error: server `{name}` ended with {status}. {advice}"));
    Ending::Exited(status.code().unwrap_or(1))
}
