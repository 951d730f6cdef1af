//! The config directory.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::files::private_directory;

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
            let path = path.display();
            let user = nix::unistd::geteuid().as_raw();
            // Root owns what a package manager links here, and can write anywhere anyway.
            let is_ours = metadata.uid() == user || (metadata.is_file() && metadata.uid() == 0);
            ensure!(is_ours, "{path} belongs to another user. Run mcp-warden as that user, or change its owner");
            // The directory's mode already keeps the group from a file, unless the user opened it.
            let forbidden = if metadata.is_dir() { 0o022 } else { 0o002 };
            ensure!(metadata.mode() & forbidden == 0, "other users can write to {path}. Run: chmod go-w '{path}'");
        }
        let _ = private_directory(&home.state(UNRECORDED));
        home.keep_state_out_of_git();
        Ok(home)
    }

    /// People keep `~/.config` in git. A file of that name that is already there is theirs.
    fn keep_state_out_of_git(&self) {
        if let Ok(mut file) = File::options().write(true).create_new(true).mode(0o600).open(self.state(".gitignore")) {
            let _ = file.write_all(b"*\n");
        }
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
        let mut parts = path.split('/').filter(|part| *part != ".").peekable();
        let is_taken = |first: &&str| ["~", "state", "config.toml"].iter().any(|name| first.eq_ignore_ascii_case(name));
        parts.peek().is_some_and(|first| !is_taken(first)) && parts.all(|part| !part.is_empty() && part != "..")
    }

    /// Waits for the lock of this name, and holds it until the file is dropped.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = self.lock_file(name)?;
        file.lock().with_context(|| format!("cannot lock state/{name}.lock"))?;
        Ok(file)
    }

    /// Held by whoever replaces a secret that rotates, such as a refresh token.
    pub fn lock_renewal(&self, secret: &str) -> Result<File> {
        self.lock(&format!("rotate-{}", hex::encode(&crate::crypto::digest(&[secret.as_bytes()])[..8])))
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
