//! Passing open descriptors between our processes, and how many one may have.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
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
///
/// If this process may open no more descriptors, it gets those that arrived before the limit, and the rest are lost.
pub fn receive_with_byte(socket: &impl AsRawFd) -> io::Result<(Option<u8>, Vec<OwnedFd>)> {
    #[cfg(target_os = "linux")]
    let flags = libc::MSG_CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = 0;
    let mut byte = 0_u8;
    let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let mut control = ControlBuffer { header: MaybeUninit::zeroed(), descriptors: [0; MOST_DESCRIPTORS] };
    // SAFETY: all zeros is an empty `msghdr`.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    message.msg_iov = &raw mut data;
    message.msg_iovlen = 1;
    message.msg_control = (&raw mut control).cast();
    message.msg_controllen = size_of::<ControlBuffer>() as _;
    // This is not nix's `recvmsg`, which hides the descriptors of a message that was cut short and so leaks them.
    // SAFETY: the message points at buffers of the lengths that it states, and they outlive the call.
    let bytes = Errno::result(unsafe { libc::recvmsg(socket.as_raw_fd(), &raw mut message, flags) })?;

    let mut descriptors = Vec::new();
    // SAFETY: the header is all zeros or as the kernel wrote it, and either is a valid `cmsghdr`.
    let header = unsafe { control.header.assume_init() };
    if header.cmsg_level == libc::SOL_SOCKET && header.cmsg_type == libc::SCM_RIGHTS {
        #[allow(clippy::unnecessary_cast, reason = "the length has another type on macOS")]
        let count = (header.cmsg_len as usize).saturating_sub(size_of::<libc::cmsghdr>()) / size_of::<RawFd>();
        for raw in control.descriptors.into_iter().take(count) {
            // SAFETY: the kernel has just made this descriptor for us, and nothing else knows of it.
            descriptors.push(unsafe { OwnedFd::from_raw_fd(raw) });
        }
    }
    Ok(((bytes == 1).then_some(byte), descriptors))
}

/// One `SCM_RIGHTS` message, which is the only kind that our sockets receive.
#[repr(C)]
struct ControlBuffer {
    header: MaybeUninit<libc::cmsghdr>,
    descriptors: [RawFd; MOST_DESCRIPTORS],
}
