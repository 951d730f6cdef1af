//! `run` for a listener's caller. The server holds real keys, so it starts on this side and only its streams cross.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use channel::blocking;
use protocol::listener::ServerOutput;
use sandbox::writable::Writable;
use state::home::Home;
use state::scope::Scope;

use crate::broker_process::detached;
use crate::relay::{self, BUFFER_BYTES};

/// How often a quiet server's caller is checked for, with an empty piece of output.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct ServerLauncher {
    pub home: Home,
    /// This side's. Nothing in it comes from a caller.
    pub environment: BTreeMap<OsString, OsString>,
    pub callers: Callers,
}

pub(crate) enum Callers {
    /// A command in this process's directory, which can change these places.
    Confined(Writable),
    OtherUsers,
}

type Piece = (ServerOutput, Vec<u8>);

impl ServerLauncher {
    pub(super) fn start(&self, name: &str, uid: u32, only: Option<Vec<String>>) -> Result<Child> {
        let mut command = sandbox::binary::command()?;
        command.arg("--config-dir").arg(self.home.dir()).arg("run");
        command.current_dir("/").env_clear().envs(&self.environment).env("PWD", "/");
        match &self.callers {
            Callers::Confined(writable) => {
                command.arg("--confined-in").arg(std::env::current_dir()?);
                for place in &writable.0 {
                    command.arg("--writable").arg(place);
                }
                if let Some(search) = self.environment.get(OsStr::new("PATH")) {
                    command.env("PATH", writable.filter_search_path(search));
                }
            }
            Callers::OtherUsers => drop(command.args(["--confined-in=/", &format!("--for-uid={uid}")])),
        }
        // The variable replaces the one that this process has, so it must keep the limits of the runs around this one.
        let mut scope = Scope::of_this_process(&self.home)?;
        if let Some(names) = only {
            scope.limit_to(names.into_iter().collect());
        }
        if let Some(names) = scope.names() {
            command.env(state::scope::VARIABLE, serde_json::to_string(&names)?);
        }
        command.args(["--", name]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        detached(&mut command).spawn().context("cannot start another mcp-warden process")
    }
}

pub(super) fn relay(caller: &UnixStream, mut server: Child) -> Result<()> {
    if copy_streams(caller, &mut server).is_err() {
        let _ = server.kill();
    }
    let status = server.wait()?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    blocking::send(caller, &ServerOutput::Exited { code })?;
    Ok(caller.shutdown(Shutdown::Both)?)
}

/// Until the server has closed its output, or has ended and is quiet. It fails if the caller has gone.
fn copy_streams(caller: &UnixStream, server: &mut Child) -> Result<()> {
    let (input, stdin) = (caller.try_clone()?, server.stdin.take().context("no stdin")?);
    thread::Builder::new().spawn(move || relay::copy(input, stdin))?;
    let (sender, pieces) = mpsc::sync_channel(1);
    let stdout = server.stdout.take().context("no stdout")?;
    read_in_pieces(stdout, |length| ServerOutput::Stdout { length }, sender.clone())?;
    read_in_pieces(server.stderr.take().context("no stderr")?, |length| ServerOutput::Stderr { length }, sender)?;
    loop {
        match pieces.recv_timeout(CHECK_EVERY) {
            Ok((frame, bytes)) => blocking::send_with_chunk(caller, &frame, &bytes)?,
            Err(RecvTimeoutError::Timeout) if server.try_wait()?.is_none() => {
                blocking::send(caller, &ServerOutput::Stderr { length: 0 })?;
            }
            Err(_) => return Ok(()),
        }
    }
}

fn read_in_pieces(
    mut stream: impl Read + Send + 'static,
    frame: fn(usize) -> ServerOutput,
    pieces: SyncSender<Piece>,
) -> io::Result<()> {
    let reading = move || {
        let mut buffer = vec![0; BUFFER_BYTES];
        while let Ok(length @ 1..) = stream.read(&mut buffer) {
            if pieces.send((frame(length), buffer[..length].to_vec())).is_err() {
                return;
            }
        }
    };
    thread::Builder::new().spawn(reading).map(drop)
}
