//! Really trying a wall: confine this process, then do one forbidden thing.

use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::{Result, bail};

#[cfg(target_os = "linux")]
use crate::linux as platform;
#[cfg(target_os = "macos")]
use crate::macos as platform;
use crate::walls::VaultAccess;

/// Exit codes of [`run`]. A process that the filter stops dies of a signal instead.
pub const GOT_THROUGH: i32 = 10;
pub const REFUSED: i32 = 11;

/// Puts up the walls of `role`, makes `attempt`, and ends the process. `file` is what the file attempts aim at.
/// The roles `filter` and `files` are each one of the broker's two walls alone.
pub fn run(role: &str, attempt: &str, file: &Path) -> Result<std::convert::Infallible> {
    let seal = || platform::seal_broker().or_else(|missing| missing.unless_waived(false));
    match role {
        "broker" => platform::prepare_broker().and_then(|_| seal())?,
        "proxy" => {
            platform::prepare_broker()?;
            platform::seal_proxy().or_else(|missing| missing.unless_waived(false))?
        }
        "filter" => platform::harden().and_then(|()| seal())?,
        "files" => drop(platform::prepare_broker()?),
        "vault" => {
            platform::confine_vault(&VaultAccess::default())?.1.or_else(|missing| missing.unless_waived(false))?
        }
        _ => bail!("unknown role"),
    }
    let got_through = match attempt {
        "nothing" => true,
        "read" => std::fs::File::open(file).is_ok(),
        "write" => std::fs::File::options().append(true).open(file).is_ok(),
        "socket" => std::net::UdpSocket::bind("127.0.0.1:0").is_ok(),
        // A program that runs exits with the code itself.
        "exec" => {
            let _refusal = std::process::Command::new("/bin/sh").args(["-c", &format!("exit {GOT_THROUGH}")]).exec();
            false
        }
        #[cfg(target_os = "linux")]
        // SAFETY: this only asks for the id of the thread's own keyring, and passes no pointer.
        "keyctl" => unsafe {
            libc::syscall(libc::SYS_keyctl, libc::KEYCTL_GET_KEYRING_ID, libc::KEY_SPEC_THREAD_KEYRING, 1) >= 0
        },
        #[cfg(target_os = "linux")]
        // SAFETY: PTRACE_TRACEME ignores its other arguments.
        "ptrace" => unsafe { libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0) == 0 },
        _ => bail!("unknown attempt"),
    };
    crate::spawn::exit(if got_through { GOT_THROUGH } else { REFUSED })
}
