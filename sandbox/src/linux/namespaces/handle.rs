//! `exec`'s side of a command's namespaces.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns};
use nix::sys::socket::{AddressFamily, SockProtocol, SockType};
use serde::de::DeserializeOwned;

use super::forbidden::Forbidden;
use super::messages::{self, Answer, Request};
use crate::view::{Bind, Event, View};

/// Room for an event with the longest path.
const EVENT_BYTES: usize = 64 << 10;

/// Namespaces that are being made, so that `exec` can do other work meanwhile.
pub struct Starting {
    starter: Child,
    init: UnixStream,
}

/// Every process in the namespaces is killed when this is dropped, and so also when `exec` is killed.
pub struct Namespaces {
    init: Mutex<UnixStream>,
    events: UnixDatagram,
    root: OwnedFd,
    /// The user namespace comes first, since it gives the right to join the others.
    to_join: [OwnedFd; 5],
}

/// The events of a view. They end after [`Namespaces::end_processes`].
pub struct Events<'a> {
    socket: &'a UnixDatagram,
    buffer: Vec<u8>,
}

impl Starting {
    pub fn new() -> Result<Self> {
        let (init, theirs) = UnixStream::pair()?;
        let mut command = crate::spawn::peer_command(theirs.into(), &["__init".into()])?;
        // It outlasts `exec` by a moment, and whoever reads our standard error must not wait for that.
        command.env_clear().current_dir("/").stderr(Stdio::null());
        let starter = crate::supervisor::in_new_session(&mut command).spawn();
        Ok(Self { starter: starter.context("cannot start another mcp-warden process")?, init })
    }

    /// Fails with [`Forbidden`] on a system that gives no namespaces.
    pub fn finish(mut self) -> Result<Namespaces> {
        let answer = messages::receive::<Answer<()>>(&self.init);
        self.starter.wait()?;
        let (answer, descriptors) = answer?;
        answer.map_err(Forbidden::because)?;
        let [events, mount, root, user, pid, ipc, net] =
            descriptors.try_into().ok().context("too many files are open. Raise `ulimit -n`")?;
        Ok(Namespaces {
            init: Mutex::new(self.init),
            events: events.into(),
            root,
            to_join: [user, mount, pid, ipc, net],
        })
    }
}

impl Namespaces {
    /// Returns a note for each overlay that the kernel refused.
    pub(in crate::linux) fn build(&self, view: View) -> Result<Vec<String>> {
        Ok(self.ask(&Request::Build(view))?.0)
    }

    /// Adds a cover to the view that is built.
    pub fn cover(&self, cover: Bind) -> Result<()> {
        self.ask(&Request::Cover(cover)).map(|((), _)| ())
    }

    /// From now on, each change to an entry of this directory of the view is an event.
    pub fn watch(&self, directory: &Path) -> Result<()> {
        self.ask(&Request::Watch(directory.to_owned())).map(|((), _)| ())
    }

    /// For one thread to read.
    pub fn events(&self) -> Events<'_> {
        Events { socket: &self.events, buffer: vec![0; EVENT_BYTES] }
    }

    /// A new socket in the command's network. As the namespaces' owner, this process may bind it to any port.
    pub fn socket(&self, family: AddressFamily, kind: SockType, protocol: Option<SockProtocol>) -> Result<OwnedFd> {
        let request = Request::Socket(family as i32, kind as i32, protocol.map_or(0, |protocol| protocol as i32));
        self.ask::<()>(&request)?.1.pop().context("too many files are open. Raise `ulimit -n`")
    }

    /// Kills what the command has left running, and waits until that has ended. Returns the number of its processes.
    pub fn end_processes(&self) -> Result<usize> {
        Ok(self.ask(&Request::EndProcesses)?.0)
    }

    /// The path by which this process reaches `inside`, which must have no link in it.
    pub(in crate::linux) fn path_from_outside(&self, inside: &Path) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.root.as_raw_fd())).join(inside.strip_prefix("/").unwrap_or(inside))
    }

    /// For a process with one thread. Only its children are then in the PID namespace. It does not allocate.
    pub(in crate::linux) fn join(&self) -> nix::Result<()> {
        self.to_join.iter().try_for_each(|namespace| setns(namespace, CloneFlags::empty()))
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<(T, Vec<OwnedFd>)> {
        let init = self.init.lock().expect("a panic ends the process");
        messages::send(&init, request, &[])?;
        let (answer, descriptors) = messages::receive::<Answer<T>>(&init)?;
        Ok((answer.map_err(|reason| anyhow!(reason))?, descriptors))
    }
}

impl Iterator for Events<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let length = self.socket.recv(&mut self.buffer).ok()?;
        serde_json::from_slice(&self.buffer[..length]).ok()
    }
}
