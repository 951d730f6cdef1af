//! The config directory.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::files::{self, private_directory};

/// The directory for what the audit log could not take. It is made in advance, since a full disk would refuse to make
/// it.
pub(crate) const UNRECORDED: &str = "unrecorded";
/// The directory of the files that calls hold while they may send.
pub(crate) const SENDING: &str = "sending";

#[derive(Debug, Clone)]
pub struct Home {
    dir: PathBuf,
}

impl Home {
    /// Creates the directory if need be, and refuses a directory that another user could write to.
    pub fn open(dir: &Path) -> Result<Self> {
        let home = Self::create(dir)?;
        for path in [home.dir.clone(), home.state(""), home.config_file()] {
            let Ok(metadata) = fs::metadata(&path) else { continue };
            require_own(&path, &metadata)?;
            // The directory's mode already keeps the group from a file, unless the user has widened that mode.
            let forbidden = if metadata.is_dir() { 0o022 } else { 0o002 };
            let path = path.display();
            ensure!(metadata.mode() & forbidden == 0, "other users can write to {path}. Run: chmod go-w '{path}'");
        }
        let _ = private_directory(&home.state(UNRECORDED));
        // People keep `~/.config` in git. A `.gitignore` that is already there is the user's own.
        let _ = files::create(&home.state(".gitignore"), b"*\n");
        Ok(home)
    }

    /// For `lock`, which trusts nothing in the directory, and so must work whatever its modes are.
    pub fn open_to_lock(dir: &Path) -> Result<Self> {
        give_owner_access(dir);
        let home = Self::create(dir)?;
        require_own(&home.state(""), &fs::metadata(home.state(""))?)?;
        give_owner_access(&home.state(""));
        Ok(home)
    }

    fn create(dir: &Path) -> Result<Self> {
        private_directory(dir)?;
        let home = Self { dir: dir.canonicalize()? };
        private_directory(&home.state(""))?;
        Ok(home)
    }

    /// Undoes a `chmod` that would keep a lock or a narrowing from running servers. Even a confined command can
    /// change modes, since Landlock does not govern them.
    pub(crate) fn restore_access(&self) {
        give_owner_access(&self.dir);
        for name in ["", UNRECORDED, SENDING, "audit.lock", "audit.db", "audit.db-wal", "audit.db-shm"] {
            give_owner_access(&self.state(name));
        }
        for file in files::entries(&self.state(SENDING)).unwrap_or_default() {
            give_owner_access(&file);
        }
        let _ = private_directory(&self.state(UNRECORDED));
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

    /// Whether a path as the config gives it stays in this directory, and is none of our own files.
    pub fn is_users_own_file(&self, path: &str) -> bool {
        let parts: Vec<&str> = path.split('/').filter(|part| *part != ".").collect();
        let Some(first) = parts.first() else { return false };
        let is_reserved = ["~", "state", "config.toml"].iter().any(|name| first.eq_ignore_ascii_case(name));
        !is_reserved && parts.iter().all(|part| !part.is_empty() && *part != "..")
    }

    /// Waits for the lock of this name, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock().with_context(|| format!("cannot lock state/{name}.lock"))?;
        Ok(file)
    }

    /// Held while a vault starts, so that no edit falls between its reading of config.toml and of the seals.
    /// `None` if an edit takes long. At worst the edited preset then looks unconfirmed.
    pub fn pause_edits(&self) -> Option<File> {
        self.share_lock_within("config", Duration::from_secs(3)).ok()
    }

    /// Held by whoever replaces a secret that rotates, such as a refresh token.
    pub fn lock_renewal(&self, secret: &str) -> Result<File> {
        self.lock(&format!("rotate-{}", hex::encode(&crate::crypto::digest(&[secret.as_bytes()])[..8])))
    }

    /// Held while the owner is asked about a start of this server. `None` if another process holds it.
    pub fn try_lock_start_prompt(&self, server: &str) -> Result<Option<File>> {
        let name = format!("start-{}", hex::encode(&crate::crypto::digest(&[server.as_bytes()])[..8]));
        let file = self.lock_file(&name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock state/{name}.lock")),
        }
    }

    /// As [`Self::lock`], with a time limit: a stopped process must not hold up `mcp-warden lock` or `revoke` for ever.
    pub fn lock_within(&self, name: &str, time_limit: Duration) -> Result<File> {
        let file = self.lock_file(name)?;
        wait_for_lock(name, time_limit, || file.try_lock().is_ok())?;
        Ok(file)
    }

    /// Takes the lock as one of many readers, who wait only for a writer.
    pub fn share_lock_within(&self, name: &str, time_limit: Duration) -> Result<File> {
        let file = File::open(self.state(&format!("{name}.lock"))).or_else(|_| self.lock_file(name))?;
        wait_for_lock(name, time_limit, || file.try_lock_shared().is_ok())?;
        Ok(file)
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.state(&format!("{name}.lock"));
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        file.with_context(|| format!("cannot lock {}", path.display()))
    }
}

fn wait_for_lock(name: &str, time_limit: Duration, try_lock: impl Fn() -> bool) -> Result<()> {
    let deadline = Instant::now() + time_limit;
    while !try_lock() {
        ensure!(Instant::now() < deadline, "another mcp-warden process holds state/{name}.lock. End or resume it");
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(())
}

fn require_own(path: &Path, metadata: &fs::Metadata) -> Result<()> {
    // Root owns what a package manager links here, and can write anywhere anyway.
    let is_ours = metadata.uid() == nix::unistd::geteuid().as_raw() || (metadata.is_file() && metadata.uid() == 0);
    ensure!(is_ours, "{} belongs to another user. Run mcp-warden as that user, or change its owner", path.display());
    Ok(())
}

/// A failure is ignored, because the next use of the file then fails and names the cause.
fn give_owner_access(path: &Path) {
    let Ok(metadata) = fs::metadata(path) else { return };
    let needed = if metadata.is_dir() { 0o700 } else { 0o600 };
    if metadata.mode() & needed != needed {
        let _ = fs::set_permissions(path, fs::Permissions::from_mode(metadata.mode() | needed));
    }
}
