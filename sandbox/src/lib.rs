//! Starting our processes and confining them. This is the only crate that may use `unsafe`.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod descriptors;
pub mod environment;
pub mod probe;
pub mod spawn;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use linux::{confine_vault, harden, prepare_broker, seal_broker};
#[cfg(target_os = "macos")]
pub use macos::{confine_vault, harden, prepare_broker, seal_broker};

/// What the vault may reach besides the system's own directories.
#[derive(Debug, Default)]
pub struct VaultAccess {
    pub state: PathBuf,
    pub read: Vec<PathBuf>,
    /// Directories whose Unix sockets it may connect to.
    pub sockets: Vec<PathBuf>,
}

/// How much of the file system wall this kernel could put up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileWall {
    Full,
    Partial,
    Missing,
}

/// The system call filter could not be installed.
#[derive(Debug)]
pub struct NoFilter(pub String);

impl NoFilter {
    /// An error, unless the config waives the filter.
    pub fn unless_waived(self, waived: bool) -> anyhow::Result<()> {
        anyhow::ensure!(
            waived,
            "this system cannot confine mcp-warden ({}). Use a kernel with seccomp, or accept the risk with \
             `allow_missing_seccomp = true` under [sandbox] in config.toml",
            self.0
        );
        Ok(())
    }
}

/// Ends the process at once, with no handler that could make a forbidden call.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` takes any integer and never returns.
    unsafe { libc::_exit(code) }
}
