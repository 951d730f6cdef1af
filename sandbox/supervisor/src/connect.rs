//! The caller's side of a listener: a service's socket, or the door of the confined run around this process.
//!
//! The broker runs on the listener's side. This process only copies bytes to it, and so is trusted with nothing.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use channel::blocking;
use protocol::listener::{Command, CommandReply, Greeting, Request, Response, ServerOutput};
use protocol::operation::Operation;
use protocol::session::FrontEnd;
use sandbox::descriptors::receive_with_byte;
use serde::de::DeserializeOwned;
use state::activity::{Activity, OpenDoor};

use crate::broker_process::{files_desk_command, standard_streams};
use crate::own_session::read_reply;
use crate::relay;
use crate::sandbox_status::SandboxStatus;

/// The door's file in the directory of a run in namespaces.
pub(crate) const DOOR_FILE: &str = "door.json";
const RUN_ENDED: &str = "the `mcp-warden exec --confine` around this command has ended";
const NO_ANSWER: &str = "the vault's side gave no answer. If mcp-warden was upgraded, restart the service or the run";

pub enum Listener {
    Service(PathBuf),
    Door(OpenDoor),
}

impl Listener {
    /// The door of the confined run around this process. `None` outside.
    ///
    /// It needs no variable and no descriptor, since MCP clients pass few of either to their servers.
    pub fn door(config_dir: &Path) -> Option<Self> {
        if let Ok(file) = std::fs::read(Path::new(plan::RUN_DIRECTORY_INSIDE).join(DOOR_FILE)) {
            return serde_json::from_slice(&file).ok().map(Self::Door);
        }
        // A command with no namespaces sees the state directory, and cannot read it.
        let state = config_dir.join("state");
        state.read_dir().err().filter(|error| error.kind() == ErrorKind::PermissionDenied)?;
        // Of all runs' files, Landlock lets us read only our own.
        let files = state.join(OpenDoor::DIRECTORY).read_dir().ok()?.flatten();
        files.filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok()).next().map(Self::Door)
    }

    /// What `--connect` names, or else the door. A confined command reaches its run's own service through the door.
    pub fn choose(connect: Option<PathBuf>, door: Option<Self>) -> Option<Self> {
        match (connect, door) {
            (Some(socket), Some(Self::Door(door))) if door.service == std::path::absolute(&socket).ok() => {
                Some(Self::Door(door))
            }
            (Some(socket), _) => Some(Self::Service(socket)),
            (None, door) => door,
        }
    }

    /// For `status`, `lock`, and what `exec` asks before its command starts.
    pub fn ask<T: DeserializeOwned>(&self, operation: Operation, only: Option<Vec<String>>) -> Result<T> {
        let stream = self.open(&Request::new(FrontEnd::Command, only))?;
        blocking::send(&stream, &Command(operation))?;
        let CommandReply(reply) = blocking::receive(&stream).ok().context(NO_ANSWER)?;
        Ok(read_reply(reply)?)
    }

    /// For `status`. `None` unless this is a door.
    pub fn sandbox_status(&self) -> Result<Option<SandboxStatus>> {
        let Self::Door(_) = self else { return Ok(None) };
        let stream = self.open(&Request { asks_about_sandbox: true, ..Request::new(FrontEnd::Command, None) })?;
        blocking::receive(&stream).ok().context(NO_ANSWER).map(Some)
    }

    /// For `mcp`. `only` narrows the session.
    pub fn serve_mcp(&self, only: Option<Vec<String>>) -> Result<Infallible> {
        let stream = self.open(&Request::new(FrontEnd::Tools, only))?;
        // A door's listener starts the desk itself, in the command's sandbox.
        if let Self::Service(_) = self {
            files_desk_command(receive_desk_socket(&stream)?)?
                .spawn()
                .context("cannot start a desk for local files")?;
        }
        let (input, output) = blocking_standard_streams()?;
        let input_has_ended = send_input(input, &stream)?;
        relay::copy(&stream, output);
        ensure!(input_has_ended.load(Ordering::SeqCst), "the vault has ended, so this session ends too");
        sandbox::exit(0)
    }

    /// For `run`. The server itself runs on the listener's side, so its keys never come here.
    pub fn serve_server(&self, name: &str, only: Option<Vec<String>>) -> Result<Infallible> {
        let stream = self.open(&Request::new(FrontEnd::Server(name.to_owned()), only))?;
        let (input, mut output) = blocking_standard_streams()?;
        send_input(input, &stream)?;
        loop {
            match blocking::receive(&stream).ok().context(self.has_ended())? {
                ServerOutput::Stdout { length } => output.write_all(&blocking::receive_chunk(&stream, length)?)?,
                ServerOutput::Stderr { length } => {
                    let _ = io::stderr().write_all(&blocking::receive_chunk(&stream, length)?);
                }
                ServerOutput::Exited { code } => sandbox::exit(code),
            }
        }
    }

    /// Gives the connection once a broker has its other end.
    pub(crate) fn open(&self, request: &Request) -> Result<UnixStream> {
        let stream = self.connect()?;
        let mut greeting = [0];
        (&stream).read_exact(&mut greeting).ok().context(match self {
            Self::Service(_) => NO_ANSWER,
            Self::Door(_) => "the run outside gave no answer. Close some MCP servers, then try again",
        })?;
        ensure!(
            greeting != [Greeting::NotAllowed as u8],
            "the service refused this user. Its owner must add them with --allow-user"
        );
        ensure!(
            greeting != [Greeting::TooManySessions as u8],
            "this user has all the sessions that the service allows. Close a client, then try again"
        );
        blocking::send(&stream, request)?;
        let Response(response) = blocking::receive(&stream).ok().context(NO_ANSWER)?;
        response?;
        Ok(stream)
    }

    fn connect(&self) -> Result<UnixStream> {
        match self {
            Self::Service(path) => UnixStream::connect(path).map_err(|error| {
                let check = match error.kind() {
                    ErrorKind::PermissionDenied => "this user may enter its directory",
                    _ => "it is running",
                };
                anyhow::Error::from(error)
                    .context(format!("cannot reach the service at {}, so check that {check}", path.display()))
            }),
            Self::Door(door) => {
                let mut stream = TcpStream::connect(door.address).context(RUN_ENDED)?;
                stream.set_nodelay(true)?;
                stream.write_all(door.token.as_bytes())?;
                // From here on the socket is only read, written and shut down, for which its kind makes no difference.
                Ok(OwnedFd::from(stream).into())
            }
        }
    }

    fn has_ended(&self) -> &'static str {
        match self {
            Self::Service(_) => "the service has ended. Once it is back, start this server again",
            Self::Door(_) => RUN_ENDED,
        }
    }
}

/// It follows a service's response to a request for our own tools.
pub(crate) fn receive_desk_socket(service: &UnixStream) -> Result<OwnedFd> {
    receive_with_byte(service)?.1.pop().context(NO_ANSWER)
}

fn blocking_standard_streams() -> Result<(File, File)> {
    let (input, output) = standard_streams()?;
    sandbox::spawn::make_blocking(&input)?;
    sandbox::spawn::make_blocking(&output)?;
    Ok((input.into(), output.into()))
}

/// On a thread. The flag is set once the input has ended, before the other side can have seen that.
fn send_input(input: File, stream: &UnixStream) -> Result<Arc<AtomicBool>> {
    let (stream, has_ended) = (stream.try_clone()?, Arc::new(AtomicBool::new(false)));
    let flag = has_ended.clone();
    thread::spawn(move || {
        relay::copy(input, &stream);
        flag.store(true, Ordering::SeqCst);
        stream.shutdown(Shutdown::Write)
    });
    Ok(has_ended)
}
