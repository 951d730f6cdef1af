//! The guarded files as they were before any command that is still running could change them.
//!
//! Each run keeps its baseline in a file, which it holds locked and removes at its end. So a file that nobody holds is
//! that of a run that was killed. The file has only digests, since a guarded file may hold a key.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::agent_settings::Digests;
use super::content::{Content, entries_of};
use super::scope::{Scope, any_paths, is_in};
use super::survey::{Inspector, Role};
use crate::git::settings::{self, Key};
use crate::index::Time;
use crate::project_directory::sha256;

const DIRECTORY: &str = "baselines";
const ENDING: &str = ".json";

#[derive(Default, Serialize, Deserialize)]
pub struct Baseline {
    pub scope: Scope,
    /// The file system's time at the start, in seconds and nanoseconds.
    pub started: (i64, i64),
    /// The same by the clock that the index uses.
    pub began: Time,
    /// By the digest of each path.
    files: BTreeMap<String, Recorded>,
    /// What the command cannot change, so that any change is the owner's.
    #[serde(with = "any_paths")]
    pub covered: Vec<PathBuf>,
    #[serde(with = "any_paths")]
    pub git_directories: Vec<PathBuf>,
    /// The commits at the repositories' refs, and those whose files may be checked out.
    pub tips: BTreeSet<String>,
    pub trusted_tips: BTreeSet<String>,
    /// What can be put back. It is never stored.
    #[serde(skip)]
    pub originals: BTreeMap<PathBuf, Content>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recorded {
    pub digest: String,
    pub of_an_agent: Option<Digests>,
    /// For a git config, the digests of each key and of its values.
    settings: BTreeMap<String, String>,
}

/// A stored baseline, which this process holds locked.
pub struct Stored {
    path: PathBuf,
    _lock: File,
}

/// Fills a baseline during the survey at the start.
pub struct Recorder<'a> {
    pub baseline: &'a mut Baseline,
    /// The baselines of the runs that are going on.
    pub running: &'a [Baseline],
    /// The files that one of those runs may have planted.
    pub doubted: Vec<PathBuf>,
}

impl Recorded {
    fn of(path: &Path, content: &Content, role: Role) -> Self {
        let config = content.bytes().filter(|_| role == Role::GitConfig).and_then(|bytes| settings::read(bytes).ok());
        let settings = config.iter().flatten().map(|(key, values)| (digest_of(key), digest_of(values))).collect();
        let of_an_agent = content.bytes().and_then(|bytes| Digests::of(path, bytes));
        Self { digest: content.digest(), of_an_agent, settings }
    }

    pub fn had_key(&self, key: &Key) -> bool {
        self.settings.contains_key(&digest_of(key))
    }

    pub fn had_setting(&self, key: &Key, values: &[String]) -> bool {
        self.settings.get(&digest_of(key)) == Some(&digest_of(&values))
    }
}

fn digest_of(value: &impl std::fmt::Debug) -> String {
    sha256(format!("{value:?}").as_bytes())
}

pub fn content_for(path: &Path, role: Role) -> Option<Content> {
    if role == Role::Reported { Content::stamp_of_tree(path) } else { Content::at(path) }
}

impl Inspector for Recorder<'_> {
    fn inspect(&mut self, path: &Path, role: Role) -> bool {
        let Some(content) = content_for(path, role) else { return true };
        let now = Recorded::of(path, &content, role);
        let is_exposed_in = |run: &&Baseline| {
            let is_guarded =
                is_in(path, &run.scope.trees) || is_in(path, &run.git_directories) || run.recorded(path).is_some();
            is_guarded && !is_in(path, &run.covered) && !is_in(path, &run.scope.allowed)
        };
        // A run with another profile may not guard this file. Then only its time tells.
        let knows = |run: &&Baseline| run.scope.places() == self.baseline.scope.places() || run.was_touched(path);
        let other = self.running.iter().filter(is_exposed_in).find(knows).filter(|_| role != Role::Reported);
        let earlier = other.map_or(Some(&now), |run| run.recorded(path));
        if earlier == Some(&now) {
            self.baseline.originals.insert(path.to_owned(), content);
        } else {
            self.doubted.push(path.to_owned());
        }
        self.baseline.files.extend(earlier.map(|recorded| (digest_of(&path), recorded.clone())));
        true
    }
}

impl Baseline {
    pub fn new(scope: Scope) -> Self {
        Self { scope, began: Time::now(), ..Self::default() }
    }

    pub fn recorded(&self, path: &Path) -> Option<&Recorded> {
        self.files.get(&digest_of(&path))
    }

    /// Whether the file at `path` was made or changed since the start.
    pub fn was_touched(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|status| (status.ctime(), status.ctime_nsec()) >= self.started)
    }

    /// Until the file is dropped, no other run in the project stores its baseline, and so none starts its command.
    /// Otherwise a run could record as the owner's what a command that it does not know of has just planted.
    pub fn lock_all(project_directory: &Path) -> Result<File> {
        let directory = project_directory.join(DIRECTORY);
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            File::open(&directory).and_then(|file| file.lock().map(|()| file))
        };
        lock().with_context(|| format!("cannot lock {}", directory.display()))
    }

    pub fn store(&mut self, project_directory: &Path) -> Result<Stored> {
        let _lock = Self::lock_all(project_directory)?;
        let directory = project_directory.join(DIRECTORY);
        let mut store = || {
            let mut file = NamedTempFile::new_in(&directory)?;
            file.as_file().lock()?;
            let status = file.as_file().metadata()?;
            self.started = (status.ctime(), status.ctime_nsec());
            file.write_all(&serde_json::to_vec(self)?)?;
            let path = file.path().with_added_extension(&ENDING[1..]);
            anyhow::Ok(Stored { _lock: file.persist(&path)?, path })
        };
        store().with_context(|| format!("cannot write in {}", directory.display()))
    }

    /// The project's stored baselines, oldest first. One whose run was killed comes with its file, now locked.
    pub fn all_stored(project_directory: &Path) -> Vec<(Self, Option<Stored>)> {
        let load = |path: PathBuf| {
            let file = File::open(&path).ok().filter(|_| path.to_string_lossy().ends_with(ENDING))?;
            let is_abandoned = file.try_lock().is_ok();
            // By its name, since a run that has just ended removed the file before it let go of the lock.
            let baseline: Self = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            Some((baseline, is_abandoned.then_some(Stored { path, _lock: file })))
        };
        let mut all: Vec<_> = entries_of(&project_directory.join(DIRECTORY)).into_iter().filter_map(load).collect();
        all.sort_by_key(|(baseline, _)| baseline.started);
        all
    }
}

impl Stored {
    /// Call it once the job is done and on record.
    pub fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }
}
