//! Running git on a repository that a confined command could have written.
//!
//! git runs in an empty repository of ours, which borrows only data from the real one. So it reads no config, and runs
//! no hook and no filter.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use sandbox::find_program;
use sandbox::writable::Writable;
use tempfile::TempDir;

/// git would otherwise write the larger part of a split index anew, into the directory that we then delete.
const CONFIG: &str = "[splitIndex]\nmaxPercentChange = 100\n";
const CONFIG_FOR_SHA256: &str = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n";

pub struct IsolatedGit {
    program: PathBuf,
    repository: TempDir,
}

impl IsolatedGit {
    /// Takes the first git in the directories `programs` that the command cannot have written, and borrows the objects
    /// of `git_directories`.
    pub fn new(
        programs: &[PathBuf],
        writable: &Writable,
        git_directories: &BTreeSet<PathBuf>,
        is_sha256: bool,
    ) -> Result<Self> {
        let mut found = programs.iter().filter_map(|directory| find_program("git", Some(directory.to_str()?)).ok());
        let program = found.find(|git| !writable.controls(git)).context("git is not installed")?;

        // Some people have their `TMPDIR` in the project, where the command could give our repository a config.
        let places = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
        let place = places.iter().find(|place| place.is_absolute() && !writable.controls(place));
        let repository = tempfile::tempdir_in(place.context("the command can write every temporary directory")?)?;

        let own = repository.path();
        fs::create_dir_all(own.join("objects/info"))?;
        fs::create_dir(own.join("refs"))?;
        fs::write(own.join("HEAD"), "ref: refs/heads/main\n")?;
        fs::write(own.join("config"), [CONFIG, if is_sha256 { CONFIG_FOR_SHA256 } else { "" }].concat())?;
        let lines = git_directories.iter().map(|directory| [directory.as_os_str().as_bytes(), b"/objects\n"].concat());
        fs::write(own.join("objects/info/alternates"), lines.collect::<Vec<_>>().concat())?;
        Ok(Self { program, repository })
    }

    /// Borrows a further file or directory of `git_directory`, such as `refs`.
    pub fn borrow(&self, git_directory: &Path, name: impl AsRef<Path>) -> std::io::Result<()> {
        let own = self.repository.path().join(&name);
        if own.is_dir() {
            fs::remove_dir(&own)?;
        }
        std::os::unix::fs::symlink(git_directory.join(name), own)
    }

    /// It must have ended before `self` is dropped.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("GIT_DIR", self.repository.path()).env("GIT_CONFIG_NOSYSTEM", "1");
        command.current_dir(self.repository.path()).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }
}
