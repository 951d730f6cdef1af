//! The copies that cover files in one run. The command may write them, and what it writes is never lost.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use places::key_files::is_backup_of;
use zeroize::Zeroizing;

use super::examiner::Found;
use super::memory::Candidate;
use super::reading;
use super::shown::shown;
use crate::project_directory::name_for;

pub(super) struct Copies {
    /// In the run's directory.
    directory: PathBuf,
    /// In the project's directory, for the copies that the command has changed.
    kept_in: PathBuf,
    /// By the paths that they cover.
    pub all: BTreeMap<PathBuf, FileCopy>,
    /// A line for the owner about each copy that was kept.
    pub kept: Vec<String>,
}

pub(super) struct FileCopy {
    pub source: PathBuf,
    pub original: Candidate,
    /// What we wrote last.
    given: Vec<u8>,
    /// The keys of the original, by which a backup of it is known.
    pub keys: Vec<Zeroizing<Vec<u8>>>,
}

impl Copies {
    pub fn new(directory: PathBuf, kept_in: PathBuf) -> Self {
        Self { directory, kept_in, all: BTreeMap::new(), kept: Vec::new() }
    }

    /// Makes the copy for `target`, or brings it up to date in place, since a mount holds on to it.
    pub fn put(&mut self, target: &Path, found: Found) -> Result<PathBuf> {
        let source = match self.all.get(target) {
            Some(earlier) if earlier.given == found.copy => earlier.source.clone(),
            earlier => {
                let next = || self.directory.join(name_for(target));
                let source = earlier.map_or_else(next, |earlier| earlier.source.clone());
                self.keep_if_changed(target);
                let write = || {
                    DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
                    fs::write(&source, &found.copy)?;
                    fs::set_permissions(&source, Permissions::from_mode(found.mode | 0o600))
                };
                write().with_context(|| format!("cannot write the copy of {}", shown(target)))?;
                source
            }
        };
        let copy = FileCopy { source: source.clone(), original: found.file, given: found.copy, keys: found.keys };
        self.all.insert(target.to_owned(), copy);
        Ok(source)
    }

    /// The name of the covered file that `path` is a backup of, or has a key of.
    pub fn original_of(&self, path: &Path) -> Option<PathBuf> {
        let bytes = reading::read(path, false).ok().flatten().map(|(bytes, _)| bytes).unwrap_or_default();
        // Only a key that is too long to guess counts, or the command could test its guesses.
        let has = |key: &Zeroizing<Vec<u8>>| {
            std::str::from_utf8(key).is_ok_and(detect::could_only_be_a_key)
                && memchr::memmem::find(&bytes, key).is_some()
        };
        let (_, copy) =
            self.all.iter().find(|(target, copy)| is_backup_of(path, target) || copy.keys.iter().any(has))?;
        Some(copy.original.known_as.clone())
    }

    pub fn keep_if_changed(&mut self, target: &Path) {
        let Some(FileCopy { source, given, .. }) = self.all.get(target) else { return };
        if let Ok(metadata) = source.metadata() {
            let _ = fs::set_permissions(source, Permissions::from_mode(metadata.permissions().mode() | 0o600));
            if metadata.len() == given.len() as u64 && fs::read(source).is_ok_and(|now| now == *given) {
                return;
            }
        }
        let keep = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.kept_in)?;
            let directory = tempfile::Builder::new().prefix("").tempdir_in(&self.kept_in)?.keep();
            let kept = directory.join(target.file_name().unwrap_or_default());
            fs::copy(source, &kept)?;
            fs::set_permissions(&kept, Permissions::from_mode(0o600)).map(|()| kept)
        };
        let fate = match keep() {
            Ok(kept) => format!("Its version, with stand-ins for your keys, is at {}", shown(&kept)),
            Err(error) => format!("Its version is lost, since {} cannot be written: {error}", shown(&self.kept_in)),
        };
        self.kept.push(format!(
            "the command changed its copy of {}, and your file is as you left it. {fate}",
            shown(target)
        ));
    }
}
