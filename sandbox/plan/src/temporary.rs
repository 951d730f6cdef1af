//! The command's temporary directory.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

const PRIVATE: u32 = 0o700;

/// The directory is removed when this value is dropped.
pub struct Temporary(TempDir);

impl Temporary {
    pub fn new() -> Result<Self> {
        let made =
            tempfile::Builder::new().prefix("mcp-warden-").permissions(Permissions::from_mode(PRIVATE)).tempdir();
        made.map(Self).context("cannot make a temporary directory. Set TMPDIR to a place that takes one")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Temporary {
    /// Go and others leave directories that cannot be written, and so cannot be emptied until they are made writable.
    fn drop(&mut self) {
        let mut directories = vec![self.path().to_owned()];
        while let Some(directory) = directories.pop() {
            let _ = fs::set_permissions(&directory, Permissions::from_mode(PRIVATE));
            let entries = directory.read_dir().into_iter().flatten().flatten();
            directories.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
    }
}
