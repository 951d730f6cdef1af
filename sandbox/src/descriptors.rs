//! Passing open descriptors between our processes, and how many one may have.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use passfd::FdPassingExt;

/// The most that the kernel lets one message carry. With room for all, none can arrive unseen and stay open.
const MOST_DESCRIPTORS: usize = 253;

/// Raises this process's limit on open descriptors as far as it may, within reason. Returns the limit.
pub fn raise_limit() -> usize {
    /// macOS takes no more, whatever its hard limit says.
    const ENOUGH: u64 = 10240;
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).expect("every system has this limit");
    let wanted = hard.min(ENOUGH).max(soft);
    let limit = if setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).is_ok() { wanted } else { soft };
    usize::try_from(limit).unwrap_or(usize::MAX)
}

/// Sends a desk the socket on which it passes open files.
pub fn send(socket: &UnixStream, descriptor: impl AsFd) -> io::Result<()> {
    socket.send_fd(descriptor.as_fd().as_raw_fd())
}

/// Only for a trusted sender: passfd would leak a second descriptor sent along with the first.
pub fn receive(socket: &UnixStream) -> io::Result<OwnedFd> {
    let descriptor = socket.recv_fd()?;
    // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub fn send_with_byte(socket: &impl AsRawFd, byte: u8, descriptors: &[OwnedFd]) -> io::Result<()> {
    // A peer that has gone is an error, and no reason for SIGPIPE to end this process.
    #[cfg(target_os = "linux")]
    let flags = MsgFlags::MSG_NOSIGNAL;
    #[cfg(not(target_os = "linux"))]
    let flags = MsgFlags::empty();
    let raw: Vec<RawFd> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&raw)];
    sendmsg::<()>(socket.as_raw_fd(), &[IoSlice::new(&[byte])], &rights[..usize::from(!raw.is_empty())], flags, None)?;
    Ok(())
}

/// Safe with a hostile sender. The byte is `None` if the socket has closed.
pub fn receive_with_byte(socket: &impl AsRawFd) -> io::Result<(Option<u8>, Vec<OwnedFd>)> {
    #[cfg(target_os = "linux")]
    let flags = MsgFlags::MSG_CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = MsgFlags::empty();
    let (mut byte, mut space, mut descriptors) = ([0], nix::cmsg_space!([RawFd; MOST_DESCRIPTORS]), Vec::new());
    let mut buffers = [IoSliceMut::new(&mut byte)];
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut buffers, Some(&mut space), flags)?;
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(raw) = control {
            // SAFETY: the kernel has just made these descriptors for us, and nothing else knows of them.
            descriptors.extend(raw.into_iter().map(|raw| unsafe { OwnedFd::from_raw_fd(raw) }));
        }
    }
    Ok(((message.bytes == 1).then_some(byte[0]), descriptors))
}
