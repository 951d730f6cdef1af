//! The directory of one run: the files that are made for its command, such as copies without their keys.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Where a command in namespaces has the directory, read-only. It is the same in every run, so that links to it last.
pub const RUN_DIRECTORY_INSIDE: &str = "/run/mcp-warden-confined";
const PRIVATE: u32 = 0o700;

/// The directory is removed when this value is dropped.
pub struct RunDirectory(TempDir);

impl RunDirectory {
    /// The directory is made in `temporary`, which should be out of the command's reach.
    pub fn new(temporary: &Path) -> Result<Self> {
        let make = || {
            let mut builder = tempfile::Builder::new();
            builder.prefix("mcp-warden-").permissions(Permissions::from_mode(PRIVATE));
            builder.tempdir_in(temporary.canonicalize()?)
        };
        make().map(Self).context("cannot make a temporary directory. Set TMPDIR to a place that takes one")
    }

    /// Its path outside, which has no link in it.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, with the directories above it. Returns its path outside.
    pub fn write(&self, name: impl AsRef<Path>, contents: &[u8]) -> Result<PathBuf> {
        let file = self.path().join(name);
        let write = || {
            DirBuilder::new().recursive(true).mode(PRIVATE).create(file.with_file_name(""))?;
            fs::write(&file, contents)
        };
        write().with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }
}

impl Drop for RunDirectory {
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
