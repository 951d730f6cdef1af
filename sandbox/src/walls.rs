//! What confinement is asked for, and how it came out.

use std::path::PathBuf;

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
