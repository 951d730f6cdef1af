//! Starting another process of this binary, joined to this one by a socket pair.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
#[cfg(target_os = "linux")]
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{SFlag, fstat};
use nix::unistd::{ForkResult, Pid};

const CANNOT_START: &str = "cannot start another mcp-warden process";

/// Starts this binary with the socket as its standard input. It gets neither of the client's streams.
pub fn peer(arguments: &[OsString]) -> Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    Ok((peer_command(theirs.into(), arguments)?.spawn().context(CANNOT_START)?, ours))
}

/// What [`peer`] starts, on a socket that is already there.
pub fn peer_command(socket: OwnedFd, arguments: &[OsString]) -> Result<Command> {
    let mut command = crate::binary::command()?;
    command.args(arguments).stdin(socket).stdout(Stdio::null());
    Ok(command)
}

/// As [`peer`], where `run` is what those arguments would run, and starts by calling [`parent`].
///
/// On Linux the peer is a fork, since loading this binary again is most of a server's start. So call it only before
/// any thread has started and any secret has been read. macOS's frameworks do not work after a fork.
pub fn peer_running(arguments: &[OsString], run: impl FnOnce() -> Result<()>) -> Result<(Pid, UnixStream)> {
    if !cfg!(target_os = "linux") {
        let (child, socket) = peer(arguments)?;
        return Ok((Pid::from_raw(child.id().try_into()?), socket));
    }
    crate::environment::assert_single_threaded();
    let (ours, theirs) = UnixStream::pair()?;
    let nowhere = File::options().write(true).open("/dev/null")?;
    // SAFETY: there is one thread, so the child has no lock that another thread holds.
    let forked = unsafe { nix::unistd::fork() }.context(CANNOT_START)?;
    if let ForkResult::Parent { child } = forked {
        return Ok((child, ours));
    }
    // The child never returns, so no value from before the fork closes a descriptor that `parent` has closed.
    let placed = nix::unistd::dup2_stdin(&theirs).and_then(|()| nix::unistd::dup2_stdout(&nowhere));
    if let Err(error) = placed.map_err(anyhow::Error::new).and_then(|()| run()) {
        eprintln!("Error: {error:#}");
        exit(1);
    }
    exit(0)
}

/// The socket that [`peer`] gave this process. Closes whatever else was inherited by accident.
pub fn parent() -> Result<UnixStream> {
    close_from(3);
    socket(io::stdin().as_fd().try_clone_to_owned()?)
}

/// Has the kernel end the program when the thread that starts it ends, even by SIGKILL. Linux only.
pub fn ends_with_us(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?))
    };
    command
}

/// Makes reads and writes on a standard stream wait, whatever the client set.
pub fn make_blocking(stream: impl AsFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(&stream, FcntlArg::F_GETFL)?);
    fcntl(&stream, FcntlArg::F_SETFL(flags - OFlag::O_NONBLOCK))?;
    Ok(())
}

fn socket(descriptor: OwnedFd) -> Result<UnixStream> {
    let kind = SFlag::from_bits_truncate(fstat(&descriptor)?.st_mode) & SFlag::S_IFMT;
    ensure!(kind == SFlag::S_IFSOCK, "only `mcp-warden mcp` starts this process");
    Ok(descriptor.into())
}

fn close_from(first: RawFd) {
    crate::environment::assert_single_threaded();
    let listing = std::fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" });
    let open: Vec<RawFd> = match listing {
        Ok(entries) => entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect(),
        Err(_) => (first..1024).collect(),
    };
    for descriptor in open.into_iter().filter(|descriptor| *descriptor >= first) {
        // SAFETY: this runs at start-up on the only thread, when no Rust value that is still in use owns a descriptor.
        unsafe { libc::close(descriptor.as_raw_fd()) };
    }
}

/// Ends the process at once, with no handler that could make a forbidden call.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes any integer and never returns.
    unsafe { libc::_exit(code) }
}
