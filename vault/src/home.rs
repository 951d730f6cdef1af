//! The config directory, and careful access to the files in it.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const LARGEST_TEXT_FILE: u64 = 64 << 20;
/// The directory for what the audit log could not take. It is made in advance, since a full disk would refuse it.
pub(crate) const UNRECORDED: &str = "unrecorded";

#[derive(Debug, Clone)]
pub struct Home {
    dir: PathBuf,
}

impl Home {
    /// Creates the directory if need be, and refuses one that another user could write to.
    pub fn open(dir: &Path) -> Result<Self> {
        private_directory(dir)?;
        let home = Self { dir: dir.canonicalize()? };
        private_directory(&home.state(""))?;
        for path in [home.dir.clone(), home.state(""), home.config_file()] {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            let (path, user) = (path.display(), nix::unistd::geteuid().as_raw());
            // Root owns what a package manager links here, and can write anywhere anyway.
            let is_ours = metadata.uid() == user || (metadata.is_file() && metadata.uid() == 0);
            ensure!(is_ours, "{path} belongs to another user. Run mcp-warden as that user, or change its owner");
            // The directory's mode already keeps the group from a file, unless the user opened it.
            let forbidden = if metadata.is_dir() { 0o022 } else { 0o002 };
            ensure!(metadata.mode() & forbidden == 0, "other users can write to {path}. Run: chmod go-w '{path}'");
        }
        let _ = private_directory(&home.state(UNRECORDED));
        Ok(home)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn config_file(&self) -> PathBuf {
        self.dir.join("config.toml")
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.dir.join("state").join(name)
    }

    /// A path as the config gives it: from the user's home with `~/`, else from this directory.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(user_home)) => user_home.join(rest),
            _ => self.dir.join(path),
        }
    }

    /// Waits for the lock of this name, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock().with_context(|| format!("cannot lock state/{name}.lock"))?;
        Ok(file)
    }

    /// As `lock`, for whatever `lock` and `revoke` need: a process that is stopped must not hold them up for ever.
    pub fn lock_within(&self, name: &str, patience: Duration) -> Result<File> {
        let file = self.lock_file(name)?;
        let deadline = Instant::now() + patience;
        while file.try_lock().is_err() {
            ensure!(Instant::now() < deadline, "another mcp-warden process holds state/{name}.lock. End or resume it");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(file)
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.state(&format!("{name}.lock"));
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        file.with_context(|| format!("cannot lock {}", path.display()))
    }
}

pub fn private_directory(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

/// A text file in UTF-8, or in the UTF-16 that its BOM names. `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let context = || format!("cannot read {}", path.display());
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata.with_context(context)?,
    };
    ensure!(
        metadata.is_file() && metadata.len() <= LARGEST_TEXT_FILE,
        "{}: it is not a file of at most 64 MiB",
        context()
    );
    let mut bytes = Vec::new();
    File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)).with_context(context)?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{}: it is not UTF-8 text. Save it as UTF-8", context());
    Ok(Some(text.into_owned()))
}

/// Replaces `path` with a 0600 file. A kill or a power cut leaves the old contents or the new.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let directory = path.parent().unwrap_or(path);
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// Stored JSON of format `version`. Errors never quote it, as it may hold a key.
pub(crate) fn from_versioned<T: DeserializeOwned>(text: &str, version: u32, what: &str) -> Result<T> {
    let damaged = || format!("{what} is damaged. Restore it from a backup");
    let found = serde_json::from_str::<Versioned<serde::de::IgnoredAny>>(text).ok().with_context(damaged)?.version;
    ensure!(found <= version, "{what} has format {found}, from a newer mcp-warden. Upgrade this one");
    serde_json::from_str(text).ok().with_context(damaged)
}

pub(crate) fn to_versioned(contents: &impl Serialize, version: u32) -> Result<String> {
    Ok(serde_json::to_string(&Versioned { version, contents })?)
}
