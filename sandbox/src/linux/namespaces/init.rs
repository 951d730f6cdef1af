//! `mcp-warden __init`: the first process of a command's namespaces.

use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{AddressFamily, MsgFlags, Shutdown, SockFlag, SockType, send, shutdown, socketpair};
use nix::unistd::{ForkResult, fork, getegid, geteuid};
use serde::Serialize;

use super::covers::Covers;
use super::messages::{self, Answer, Request};
use super::processes;
use super::root::Root;
use crate::view::{Mount, View};

const NEW_NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWNET);

struct Init {
    exec: UnixStream,
    events: OwnedFd,
    root: Root,
    /// From the view's building on.
    covers: Option<Covers>,
}

/// Returns when `exec` has ended. The kernel then kills every other process in the namespaces.
pub fn run_init() -> Result<()> {
    let exec = crate::spawn::parent()?;
    let root = match enter_namespaces() {
        Ok(root) => root,
        Err(error) => return messages::send(&exec, &Answer::<()>::Err(format!("{error:#}")), &[]),
    };
    let (events, execs_events) = socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
    let mut descriptors = vec![execs_events];
    descriptors.extend(root.descriptors()?);
    for name in ["user", "pid", "ipc", "net"] {
        descriptors.push(File::open(format!("/proc/self/ns/{name}"))?.into());
    }
    // Only now, since it also closes this process's own files in `/proc` to it.
    nix::sys::prctl::set_dumpable(false)?;
    messages::send(&exec, &Answer::Ok(()), &descriptors)?;
    drop(descriptors);
    Init { exec, events, root, covers: None }.serve()
}

fn enter_namespaces() -> Result<Root> {
    let (user, group) = (geteuid(), getegid());
    unshare(NEW_NAMESPACES).context("cannot make namespaces")?;
    let map = || {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
    };
    map().context("cannot map the user into a namespace")?;
    // Only a child is in the new PID namespace.
    // SAFETY: there is one thread, so the child has no lock that another thread holds.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        crate::spawn::exit(0);
    }
    // SAFETY: this installs no handler. The kernel then reaps the orphans that this process inherits.
    unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
    let root = Root::new()?;
    bring_loopback_up().context("cannot set up a loopback")?;
    Ok(root)
}

fn bring_loopback_up() -> Result<()> {
    let socket = new_socket(libc::AF_INET, libc::SOCK_DGRAM, 0)?;
    // SAFETY: all zeros is an empty `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
    // SAFETY: the kernel reads one `ifreq`.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })?;
    Ok(())
}

fn new_socket(family: i32, kind: i32, protocol: i32) -> Result<OwnedFd> {
    // SAFETY: the call takes integers.
    let socket = Errno::result(unsafe { libc::socket(family, kind | libc::SOCK_CLOEXEC, protocol) })?;
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(socket) })
}

impl Init {
    fn serve(&mut self) -> Result<()> {
        loop {
            let mut polled = vec![PollFd::new(self.exec.as_fd(), PollFlags::POLLIN)];
            if let Some(covers) = &self.covers {
                polled.push(PollFd::new(covers.descriptor(), PollFlags::POLLIN));
                if !covers.pending.is_empty() {
                    polled.push(PollFd::new(self.events.as_fd(), PollFlags::POLLOUT));
                }
            }
            while poll(&mut polled, PollTimeout::NONE) == Err(Errno::EINTR) {}
            let has_request = polled[0].any() == Some(true);
            self.follow_changes()?;
            // `exec` may be stopped, and that must never hold up a cover.
            self.send_events(MsgFlags::MSG_DONTWAIT)?;
            if has_request {
                let Ok((request, _)) = messages::receive(&self.exec) else { return Ok(()) };
                self.answer(request)?;
            }
        }
    }

    fn follow_changes(&mut self) -> Result<()> {
        if self.covers.as_mut().is_some_and(|covers| !covers.read_changes(&self.root)) {
            processes::end_all()?;
        }
        Ok(())
    }

    fn send_events(&mut self, flags: MsgFlags) -> Result<()> {
        let Some(Covers { pending, .. }) = &mut self.covers else { return Ok(()) };
        while let Some(event) = pending.first() {
            let sent = send(self.events.as_raw_fd(), &serde_json::to_vec(event)?, flags | MsgFlags::MSG_NOSIGNAL);
            if sent == Err(Errno::EAGAIN) {
                break;
            }
            pending.pop_first();
        }
        Ok(())
    }

    fn answer(&mut self, request: Request) -> Result<()> {
        let covers = self.covers.as_mut().context("the view is not built");
        match request {
            Request::Build(view) => {
                let built = self.build(view);
                self.reply(built, &[])
            }
            Request::Cover(bind) => {
                let added = covers.and_then(|covers| covers.add(&self.root, bind));
                self.reply(added, &[])
            }
            Request::Watch(directory) => {
                let watched = covers.and_then(|covers| covers.report_changes_in(&self.root, directory));
                self.reply(watched, &[])
            }
            Request::Socket(family, kind, protocol) => match new_socket(family, kind, protocol) {
                Ok(socket) => self.reply(Ok(()), &[socket]),
                Err(error) => self.reply::<()>(Err(error), &[]),
            },
            Request::EndProcesses => {
                let left = processes::end_all();
                self.root.open_work_directories()?;
                self.reply(left, &[])?;
                self.send_events(MsgFlags::empty())?;
                Ok(shutdown(self.events.as_raw_fd(), Shutdown::Write)?)
            }
        }
    }

    fn reply<T: Serialize>(&self, outcome: Result<T>, descriptors: &[OwnedFd]) -> Result<()> {
        messages::send(&self.exec, &outcome.map_err(|error| format!("{error:#}")), descriptors)
    }

    fn build(&mut self, mut view: View) -> Result<Vec<String>> {
        let covers = self.covers.insert(Covers::new()?);
        let mut notes = Vec::new();
        view.mounts.sort_by_key(|mount| {
            (mount.target().components().count(), matches!(mount, Mount::Cover(_) | Mount::Layer(_)))
        });
        for mount in &view.mounts {
            let made = match mount {
                Mount::Bind(bind) => self.root.bind(bind),
                Mount::Layer(layer) => self.root.layer(layer),
                Mount::Tmpfs(target) => self.root.tmpfs(target),
                Mount::Link { target, leads_to } => self.root.link(target, leads_to),
                Mount::Cover(bind) => covers.add(&self.root, bind.clone()),
                Mount::Overlay(overlay) => self.root.overlay(overlay).map(|refusal| {
                    notes.extend(refusal.map(|refusal| {
                        format!(
                            "{} is read-only, since the kernel refused an overlay: {}",
                            overlay.target.display(),
                            refusal.desc()
                        )
                    }));
                }),
            };
            made.with_context(|| format!("cannot mount {}", mount.target().display()))?;
        }
        self.root.enter().context("cannot leave the machine's root directory")?;
        Ok(notes)
    }
}
