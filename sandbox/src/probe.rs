//! Testing a sandbox: confine this process, then do one forbidden thing.

use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::{Result, bail};

use crate::grants::{Grants, Network, Role};
#[cfg(target_os = "linux")]
use crate::linux as platform;
#[cfg(target_os = "macos")]
use crate::macos as platform;

/// Exit codes of [`run`]. A process that the filter stops dies of a signal instead.
pub const GOT_THROUGH: i32 = 10;
pub const REFUSED: i32 = 11;

/// Confines this process as `role`, makes `attempt`, and ends the process. `file` is what the file attempts aim at.
/// The roles `filter` and `files` apply only the broker's seccomp filter and only its Landlock rules.
pub fn run(role: &str, attempt: &str, file: &Path) -> Result<std::convert::Infallible> {
    let filter = |role| platform::filter_syscalls(role).or_else(|missing| missing.unless_waived(false));
    let both = |role, grants| platform::confine(role, &grants).and_then(|_| filter(role));
    match role {
        "broker" => both(Role::Broker, Grants::default())?,
        "proxy" => both(Role::Proxy, Grants::default())?,
        "vault" => both(Role::Vault, Grants { network: Network::Open, ..Grants::default() })?,
        "filter" => platform::harden().and_then(|()| filter(Role::Broker))?,
        "files" => drop(platform::confine(Role::Broker, &Grants::default())?),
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
