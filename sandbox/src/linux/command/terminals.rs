//! New pseudo-terminals for a confined command.
//!
//! Landlock could only grant all of `/dev/pts`, and with it what the owner types in other terminals. So it grants none,
//! and a thread outside opens a terminal for a process that holds its master. Every other call goes on to Landlock.

use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

use libc::{seccomp_notif, seccomp_notif_addfd};

use super::notifications::{next_call, respond};

struct Request {
    /// The terminal's name in `/dev/pts`.
    number: u32,
    flags: u64,
}

/// Returns when the last confined process has ended.
pub(super) fn supervise(listener: &OwnedFd) {
    while let Some(call) = next_call(listener) {
        if send_terminal(listener, &call).is_none() {
            respond(listener, call.id, None);
        }
    }
}

/// The descriptor reaches only the caller, and only while the caller still waits, so a reused process id does no harm.
fn send_terminal(listener: &OwnedFd, call: &seccomp_notif) -> Option<()> {
    let Request { number, flags } = request(call)?;
    let holds_master = || masters_of(call.pid).contains(&number);
    holds_master().then_some(())?;
    let mut options = File::options();
    options.read(true).write(true).custom_flags(libc::O_NOCTTY | (flags as i32 & libc::O_NONBLOCK));
    let terminal = options.open(format!("/dev/pts/{number}")).ok()?;
    // The number could have passed to another terminal before the open. While we hold the terminal, it cannot.
    holds_master().then_some(())?;
    let addfd = seccomp_notif_addfd {
        id: call.id,
        flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
        srcfd: terminal.as_raw_fd().cast_unsigned(),
        newfd: 0,
        newfd_flags: flags as u32 & libc::O_CLOEXEC.cast_unsigned(),
    };
    // SAFETY: the kernel reads one `seccomp_notif_addfd`.
    (unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const addfd) } >= 0).then_some(())
}

fn request(call: &seccomp_notif) -> Option<Request> {
    let [first, second, third, ..] = call.data.args;
    let (number, flags) = match i64::from(call.data.nr) {
        libc::SYS_ioctl => (number_of_master(format!("/proc/{}/fdinfo/{}", call.pid, first as u32).as_ref())?, third),
        libc::SYS_openat => (number_in_path(call.pid, second)?, third),
        _ => (number_in_path(call.pid, first)?, second),
    };
    Some(Request { number, flags })
}

fn number_in_path(process: u32, address: u64) -> Option<u32> {
    let mut bytes = [0; 20];
    File::open(format!("/proc/{process}/mem")).ok()?.read_at(&mut bytes, address).ok()?;
    std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?.strip_prefix("/dev/pts/")?.parse().ok()
}

fn masters_of(process: u32) -> Vec<u32> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fdinfo")).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| number_of_master(&entry.path())).collect()
}

/// For a master, the kernel writes `tty-index` straight after the four lines that every descriptor has. Further down, a line
/// could be a name that the process chose.
fn number_of_master(fdinfo: &Path) -> Option<u32> {
    let text = fs::read_to_string(fdinfo).ok()?;
    text.lines().nth(4)?.strip_prefix("tty-index:")?.trim().parse().ok()
}
