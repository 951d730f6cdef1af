//! Confinement on Linux: capabilities, Landlock and seccomp.

pub mod command;
mod landlock;
mod namespaces;
pub mod network;
mod seccomp;

use anyhow::{Context, Result};
use caps::CapSet;
use nix::sys::prctl;
use nix::sys::resource::{Resource, setrlimit};

use crate::grants::{Grants, Role};
use crate::outcome::{Enforcement, NoFilter};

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
    // Clearing these three clears the ambient set too.
    for set in [CapSet::Effective, CapSet::Inheritable, CapSet::Permitted] {
        caps::clear(None, set).context("cannot drop capabilities")?;
    }
    Ok(())
}

/// The first of two steps: hardens this process and limits it to `grants`. Threads that start afterwards inherit that.
pub fn confine(role: Role, grants: &Grants) -> Result<Enforcement> {
    crate::environment::assert_single_threaded();
    harden()?;
    prctl::set_no_new_privs().context("cannot set no_new_privs")?;
    landlock::restrict_self(role, grants)
}

/// The second step: installs the seccomp filter on every thread. A broker can start no thread afterwards.
pub fn filter_syscalls(role: Role) -> Result<(), NoFilter> {
    match role {
        Role::Broker => seccomp::broker(),
        Role::Proxy => seccomp::proxy(),
        Role::Vault => seccomp::vault(),
    }
}
