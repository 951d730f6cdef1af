//! Confinement on macOS: Seatbelt and resource limits for the broker, and no debugger for anyone.

pub mod command;

use std::ffi::{CStr, c_char, c_int};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, setrlimit};

use crate::grants::{Grants, Role};
use crate::outcome::{Enforcement, NoFilter};

/// Descriptors that are already open keep working under this profile.
const BROKER_PROFILE: &CStr = c"(version 1)(deny default)";
/// The proxy may also accept connections on the socket that it was given.
const PROXY_PROFILE: &CStr = c"(version 1)(deny default)(allow network-inbound (local ip \"localhost:*\"))";

unsafe extern "C" {
    fn sandbox_init(profile: *const c_char, flags: u64, error: *mut *mut c_char) -> c_int;
}

pub fn harden() -> Result<()> {
    crate::environment::tune_allocator();
    // SAFETY: PT_DENY_ATTACH ignores its other arguments.
    ensure!(unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, std::ptr::null_mut(), 0) } == 0, "cannot forbid debuggers");
    setrlimit(Resource::RLIMIT_CORE, 0, 0).context("cannot forbid core files")
}

/// A broker's Seatbelt profile refuses every file, and is applied by [`filter_syscalls`]. The vault has no profile.
pub fn confine(role: Role, _: &Grants) -> Result<Enforcement> {
    harden()?;
    if role == Role::Vault {
        return Ok(Enforcement::Missing);
    }
    let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `none` outlives the call, which only reads it. nix has no name for this limit on macOS.
    ensure!(unsafe { libc::setrlimit(libc::RLIMIT_NPROC, &raw const none) } == 0, "cannot forbid new processes");
    Ok(Enforcement::Full)
}

pub fn filter_syscalls(role: Role) -> Result<(), NoFilter> {
    match role {
        Role::Broker => {
            setrlimit(Resource::RLIMIT_NOFILE, 0, 0).map_err(|error| NoFilter(format!("resource limits: {error}")))?;
            apply(BROKER_PROFILE)
        }
        Role::Proxy => apply(PROXY_PROFILE),
        Role::Vault => Ok(()),
    }
}

fn apply(profile: &CStr) -> Result<(), NoFilter> {
    let mut error = std::ptr::null_mut();
    // SAFETY: the profile is a C string, and `error` is a valid place for a pointer that is never read.
    match unsafe { sandbox_init(profile.as_ptr(), 0, &raw mut error) } {
        0 => Ok(()),
        _ => Err(NoFilter("Seatbelt refused the profile".to_owned())),
    }
}
