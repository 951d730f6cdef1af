//! Serving one caller that a listener has let in.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use broker::{Connection, RelayedDesk};
use channel::blocking;
use nix::unistd::Pid;
use protocol::failure::Failure;
use protocol::listener::{Greeting, Request, Response};
use protocol::session::{Client, FrontEnd, Open};
use sandbox::command::Sandbox;
use sandbox::descriptors::send_with_byte;
use sandbox::supervisor::wait_for_peer;

use super::deadline::ReadWithin;
use super::quota::Admission;
use super::server_launcher::{self, ServerLauncher};
use crate::broker_process::{broker_command, detached, files_desk_command};
use crate::connect::{self, receive_desk_socket};
use crate::relay;
use crate::sandbox_status::SandboxStatus;
use crate::vault_process::VaultProcess;

pub(crate) const TIME_TO_SPEAK: Duration = Duration::from_secs(5);
/// A caller that says nothing must not keep one of the few sessions that are held back for `lock`.
const TIME_IN_A_BRIEF_SESSION: Duration = Duration::from_secs(2);
/// For a failure to accept, such as a lack of descriptors, to pass.
pub(crate) const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// What one listener serves its callers with.
pub(crate) struct Handler {
    pub backend: Backend,
    /// The run's `--preset`. A caller can only narrow it.
    pub only: Option<Vec<String>>,
    /// For a door: the confined command's sandbox.
    pub sandbox: Option<Sandbox>,
    /// For a door: what the command may know of that sandbox.
    pub status: Option<Box<dyn Fn() -> SandboxStatus + Send + Sync>>,
}

pub(crate) enum Backend {
    Vault(Arc<VaultProcess>, ServerLauncher),
    /// The door of `exec --confine --connect` passes its callers on to the service at this socket.
    Service {
        socket: PathBuf,
        run_token: String,
    },
}

/// What serves a caller, once it has been started.
enum Started {
    /// `broker` is spawned only after the response, since it writes to the same socket and may speak first.
    /// `callers_desk` goes to a service's caller, who runs that desk with their own rights.
    Broker {
        broker: Box<Command>,
        desk: Option<Pid>,
        callers_desk: Option<OwnedFd>,
    },
    Server(Child),
    AtService {
        service: UnixStream,
        desk: Option<Pid>,
    },
}

impl Handler {
    /// Returns when the caller's session has ended.
    pub fn serve(&self, caller: UnixStream, uid: u32, admission: &Admission) -> Result<()> {
        (&caller).write_all(&[Greeting::Welcome as u8])?;
        let time = if admission.is_brief { TIME_IN_A_BRIEF_SESSION } else { TIME_TO_SPEAK };
        let request: Request = blocking::receive(ReadWithin::new(&caller, time))?;
        if let Some(status) = self.status.as_ref().filter(|_| request.asks_about_sandbox) {
            blocking::send(&caller, &Response(Ok(())))?;
            return blocking::send(&caller, &status());
        }

        let started = self.start(&caller, uid, request, admission).map_err(Failure::from);
        // If the caller has gone, whatever was started finds that out and ends.
        let _ = blocking::send(&caller, &Response(started.as_ref().map(drop).map_err(Failure::clone)));
        let desk = match started? {
            Started::Broker { mut broker, desk, callers_desk } => {
                if let Some(socket) = callers_desk {
                    let _ = send_with_byte(&caller, 0, &[socket]);
                }
                let mut process = detached(&mut broker).spawn().context("cannot start a broker")?;
                // The broker then has the only copies of the socket, so the caller sees the broker's end.
                drop((caller, broker));
                process.wait()?;
                desk
            }
            Started::Server(server) => return server_launcher::relay(&caller, server),
            Started::AtService { service, desk } => {
                let _ = relay::join(&caller, &service);
                desk
            }
        };
        desk.into_iter().for_each(wait_for_peer);
        Ok(())
    }

    fn start(&self, caller: &UnixStream, uid: u32, request: Request, admission: &Admission) -> Result<Started> {
        let Request { front_end, only, run_token, is_confined, .. } = request;
        let is_door = self.sandbox.is_some();
        ensure!(
            !admission.is_brief || front_end == FrontEnd::Command,
            "this user has all the sessions that the service allows. Close a client, then try again"
        );
        // Its run has one proxy, whose set-up is the supervisor's to give.
        ensure!(!is_door || front_end != FrontEnd::Proxy, "a confined command has its proxy already");
        ensure!(!is_door || front_end != FrontEnd::Sandbox, "a confined command cannot speak for its sandbox");
        let is_confined = is_door || is_confined;
        let only = narrowed(self.only.clone(), only);
        match (&self.backend, front_end) {
            (Backend::Vault(_, launcher), FrontEnd::Server(name)) => {
                launcher.start(&name, uid, only).map(Started::Server)
            }
            (Backend::Vault(vault, _), front_end) => {
                let open = Open {
                    uid: Some(uid),
                    only,
                    run_token,
                    is_confined,
                    ..Open::for_client(Client::Broker(front_end))
                };
                self.start_broker(vault, caller.try_clone()?, open)
            }
            (Backend::Service { socket, run_token }, front_end) => {
                let request =
                    Request { run_token: Some(run_token.clone()), is_confined, ..Request::new(front_end, only) };
                self.start_at_service(socket.clone(), request)
            }
        }
    }

    fn start_broker(&self, vault: &VaultProcess, caller: UnixStream, mut open: Open) -> Result<Started> {
        let (mut attached, mut desk, mut callers_desk) = (Vec::new(), None, None);
        let connection = match &open.client {
            Client::Broker(FrontEnd::Tools) => {
                let sockets = DeskSockets::new(self.sandbox.is_none())?;
                open.has_own_desk = true;
                attached = sockets.for_vault;
                match &self.sandbox {
                    Some(sandbox) => desk = Some(start_desk_in(sandbox, sockets.for_desk)?),
                    None => callers_desk = Some(sockets.for_desk),
                }
                Connection::Tools { input: caller.try_clone()?.into(), output: caller.into(), desk: sockets.for_broker }
            }
            Client::Broker(FrontEnd::Proxy) => Connection::Proxy(caller),
            Client::Broker(FrontEnd::Command) => Connection::Command(caller),
            Client::Broker(FrontEnd::Sandbox) => Connection::Sandbox(caller),
            Client::Broker(FrontEnd::Server(_)) | Client::Supervisor => bail!("that session has no broker here"),
        };
        let mut broker = broker_command(vault.open_session(&open, attached)?, connection)?;
        if self.sandbox.is_some() {
            // Our standard error is the confined command's terminal.
            broker.stderr(Stdio::null());
        }
        Ok(Started::Broker { broker: Box::new(broker), desk, callers_desk })
    }

    fn start_at_service(&self, socket: PathBuf, request: Request) -> Result<Started> {
        let service = connect::Listener::Service(socket).open(&request)?;
        let desk = match (&request.front_end, &self.sandbox) {
            (FrontEnd::Tools, Some(sandbox)) => Some(start_desk_in(sandbox, receive_desk_socket(&service)?)?),
            _ => None,
        };
        Ok(Started::AtService { service, desk })
    }
}

/// The sockets of a session's own desk. They are made on this side, since a caller could make its own block the vault.
struct DeskSockets {
    for_desk: OwnedFd,
    for_broker: Option<RelayedDesk>,
    /// For frames, and for open files.
    for_vault: Vec<OwnedFd>,
}

impl DeskSockets {
    /// The frames of a desk that the caller runs pass through the broker.
    fn new(is_run_by_caller: bool) -> Result<Self> {
        let (to_desk, for_desk) = UnixStream::pair()?;
        let (files, desks_files) = UnixStream::pair()?;
        sandbox::descriptors::send(&to_desk, desks_files)?;
        let (frames, for_broker) = if is_run_by_caller {
            let (frames, to_vault) = UnixStream::pair()?;
            (frames, Some(RelayedDesk { to_desk, to_vault }))
        } else {
            (to_desk, None)
        };
        Ok(Self { for_desk: for_desk.into(), for_broker, for_vault: vec![frames.into(), files.into()] })
    }
}

/// In the command's own sandbox, a transfer reaches no file that the command could not.
fn start_desk_in(sandbox: &Sandbox, socket: OwnedFd) -> Result<Pid> {
    let mut desk = files_desk_command(socket)?;
    detached(&mut desk).env_clear().envs(std::env::var_os("HOME").map(|home| ("HOME", home)));
    sandbox.spawn(desk, false).context("cannot start a desk for local files")
}

/// The names that both lists allow. `None` allows all.
fn narrowed(ours: Option<Vec<String>>, callers: Option<Vec<String>>) -> Option<Vec<String>> {
    match (ours, callers) {
        (Some(ours), Some(callers)) => Some(ours.into_iter().filter(|name| callers.contains(name)).collect()),
        (ours, callers) => ours.or(callers),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_can_only_narrow_the_run() {
        let list = |names: &str| Some(names.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        for (ours, callers, expected) in [
            (None, None, None),
            (list("a b"), None, list("a b")),
            (None, list("a"), list("a")),
            (list("a b"), list("b c"), list("b")),
            (list("a"), list("c"), list("")),
        ] {
            assert_eq!(narrowed(ours, callers), expected);
        }
    }
}
