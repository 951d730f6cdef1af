//! Passing open files from the desk to the vault, on a socket that carries nothing else.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use passfd::FdPassingExt;

pub fn send(socket: &UnixStream, descriptor: impl AsFd) -> io::Result<()> {
    socket.send_fd(descriptor.as_fd().as_raw_fd())
}

/// Only from a process that we trust: passfd would leak a second descriptor sent along with the first.
pub fn receive(socket: &UnixStream) -> io::Result<OwnedFd> {
    let descriptor = socket.recv_fd()?;
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}
