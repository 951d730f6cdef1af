//! seccomp's user notifications: system calls of a confined command that wait for this process to answer them.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use libc::{seccomp_notif, seccomp_notif_resp};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Waits for a call. `None` once the last confined process has ended.
pub(super) fn next_call(listener: &OwnedFd) -> Option<seccomp_notif> {
    while has_a_call(listener) {
        // SAFETY: the struct is all integers, and the kernel wants it zeroed.
        let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the kernel writes one `seccomp_notif`. It fails if the caller has gone meanwhile.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) } == 0 {
            return Some(call);
        }
    }
    None
}

fn has_a_call(listener: &OwnedFd) -> bool {
    let mut polled = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
    while poll(&mut polled, PollTimeout::NONE) == Err(Errno::EINTR) {}
    polled[0].revents().is_some_and(|events| events.contains(PollFlags::POLLIN))
}

/// While the caller waits, its process id cannot have passed to another process.
pub(super) fn still_waits(listener: &OwnedFd, id: u64) -> bool {
    // SAFETY: the kernel reads one `u64`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &raw const id) == 0 }
}

/// Ends the call with `result`. With `None`, the kernel carries the call out as if nobody had been asked.
pub(super) fn respond(listener: &OwnedFd, id: u64, result: Option<nix::Result<()>>) {
    let response = seccomp_notif_resp {
        id,
        val: 0,
        error: result.and_then(Result::err).map_or(0, |errno| -(errno as i32)),
        flags: if result.is_none() { libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32 } else { 0 },
    };
    // SAFETY: the kernel reads one `seccomp_notif_resp`. It fails if the caller has gone meanwhile.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
}
