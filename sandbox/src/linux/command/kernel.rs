//! What this kernel has of Landlock and seccomp.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use landlock::Scope;
use nix::errno::Errno;

use crate::grants::Kernel;
use crate::linux::landlock::has_scope;

/// Linux 5.19. Before it, Landlock refuses every rename from one directory to another.
const LANDLOCK_WITH_RENAMES: i64 = 2;
/// Linux 6.12. Signals and abstract sockets are governed from here on.
const OLDEST_LANDLOCK: i64 = 6;
/// Linux 7.1.
const LANDLOCK_WITH_SOCKET_PATHS: i64 = 9;
const ASK_FOR_VERSION: u32 = 1;

/// Whether Landlock can confine a command with no namespaces. The error names what is missing.
pub fn check_landlock() -> Result<Kernel> {
    let version = match landlock_version() {
        Ok(version) => version,
        Err(Errno::EOPNOTSUPP) => bail!("Landlock is switched off. Add `landlock` to the kernel's `lsm=` parameter"),
        Err(_) => bail!("this kernel, or the container that we run in, has no Landlock. Use Linux 6.12 or later"),
    };
    ensure!(
        version >= OLDEST_LANDLOCK,
        "this kernel's Landlock (version {version}) cannot guard signals and abstract sockets. Use Linux 6.12 or later"
    );
    ensure!(
        has_scope(Scope::Signal) && has_scope(Scope::AbstractUnixSocket),
        "this kernel reports Landlock version {version}, yet refuses to guard signals or abstract sockets. \
         Use Linux 6.12 or later"
    );

    check_seccomp()?;
    ensure!(
        Path::new("/proc/thread-self/children").exists(),
        "/proc does not list a process's children. Mount it, on a kernel built with CONFIG_PROC_CHILDREN"
    );
    Ok(Kernel { guards_socket_paths: version >= LANDLOCK_WITH_SOCKET_PATHS })
}

pub(super) fn check_seccomp() -> Result<()> {
    let action = libc::SECCOMP_RET_ERRNO;
    // SAFETY: the kernel only reads `action`, which outlives the call.
    let returned = unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_GET_ACTION_AVAIL, 0, &raw const action) };
    ensure!(returned == 0, "this kernel has no seccomp filters. Use one built with CONFIG_SECCOMP_FILTER");
    Ok(())
}

/// Whether programs can work under this kernel's Landlock at all.
pub(super) fn has_usable_landlock() -> bool {
    landlock_version().is_ok_and(|version| version >= LANDLOCK_WITH_RENAMES)
}

pub(super) fn guards_signals() -> bool {
    has_usable_landlock() && has_scope(Scope::Signal)
}

fn landlock_version() -> nix::Result<i64> {
    // SAFETY: with this flag the call reads no memory, and only returns a number.
    Errno::result(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) })
}
