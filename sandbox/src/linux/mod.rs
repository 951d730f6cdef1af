//! Confinement on Linux: capabilities, Landlock and seccomp.

pub mod command;
mod landlock;
mod seccomp;

use anyhow::{Context, Result};
use caps::CapSet;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};

use crate::walls::{FileWall, NoFilter, VaultAccess};

/// No debugger, no core file and no capability. Call it after the last exec, where root regains them.
pub fn harden() -> Result<()> {
    crate::environment::tune_allocator();
    prctl::set_dumpable(false).context("cannot forbid debuggers")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0).context("cannot forbid core files")?;
    if caps::has_cap(None, CapSet::Effective, caps::Capability::CAP_SETPCAP)? {
        for capability in caps::runtime::thread_all_supported() {
            caps::drop(None, CapSet::Bounding, capability).context("cannot drop capabilities")?;
        }
    }
    // Emptying these empties the ambient set too.
    for set in [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).context("cannot drop capabilities")?;
    }
    Ok(())
}

/// The broker's first wall. Threads started afterwards inherit it.
pub fn prepare_broker() -> Result<FileWall> {
    crate::environment::assert_single_threaded();
    harden()?;
    prctl::set_no_new_privs().context("cannot set no_new_privs")?;
    landlock::deny_everything()
}

/// The broker's second wall, on all its threads. No thread can start afterwards.
pub fn seal_broker() -> Result<(), NoFilter> {
    seccomp::broker()
}

/// As [`seal_broker`], for the broker that takes connections.
pub fn seal_proxy() -> Result<(), NoFilter> {
    seccomp::proxy()
}

pub fn confine_vault(access: &VaultAccess) -> Result<(FileWall, Result<(), NoFilter>)> {
    crate::environment::assert_single_threaded();
    harden()?;
    prctl::set_no_new_privs().context("cannot set no_new_privs")?;
    Ok((landlock::vault(access)?, seccomp::vault()))
}
