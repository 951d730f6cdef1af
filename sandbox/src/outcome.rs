//! How confining one of our own processes came out.

/// How much of the rules on files this kernel enforces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Enforcement {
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
