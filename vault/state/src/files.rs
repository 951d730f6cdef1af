//! Careful access to files: private, replaced in one step, and with a format's version.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub fn private_directory(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// What a directory holds. A missing directory is empty, and an unreadable directory is an error.
pub fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let listed = match fs::read_dir(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect()),
    };
    listed.with_context(|| format!("cannot read {}", directory.display()))
}

pub fn remove_if_there(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Makes a 0600 file unless the path exists, and returns whether it did. A kill leaves the file whole or absent.
pub fn create(path: &Path, contents: &[u8]) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let write = || {
        let directory = path.parent().unwrap_or(path);
        draft_in(directory, contents)?.persist_noclobber(path)?;
        File::open(directory)?.sync_all()
    };
    match write() {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        written => written.map(|()| true).with_context(|| format!("cannot write {}", path.display())),
    }
}

/// As [`replace`], for a caller that holds a lock on `path`. The draft has a fixed name, so a draft that a kill has
/// left is gone after the next try.
pub fn replace_exclusively(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    let name = format!(".{}.partial", path.file_name().unwrap_or_default().to_string_lossy());
    let attempt = || {
        remove_if_there(&directory.join(&name))?;
        let mut file = tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(directory)?;
        write(file.as_file_mut())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(File::open(directory)?.sync_all()?)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces `path` with a 0600 file. A kill or a power cut leaves the old contents or the new.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let directory = path.parent().unwrap_or(path);
        draft_in(directory, contents)?.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A temporary file whose contents are on the disk.
fn draft_in(directory: &Path, contents: &[u8]) -> std::io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    Ok(file)
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// Parses stored JSON of format `version` or earlier. Errors never quote the text, which may hold a key.
pub fn from_versioned<T: DeserializeOwned>(text: &str, version: u32, what: &str) -> Result<T> {
    let damaged = || format!("{what} is damaged. Restore it from a backup");
    let found = serde_json::from_str::<Versioned<serde::de::IgnoredAny>>(text).ok().with_context(damaged)?.version;
    ensure!(found <= version, "{what} has format {found}, from a newer mcp-warden. Upgrade this one");
    serde_json::from_str(text).ok().with_context(damaged)
}

pub fn to_versioned(contents: &impl Serialize, version: u32) -> Result<String> {
    Ok(serde_json::to_string(&Versioned { version, contents })?)
}
