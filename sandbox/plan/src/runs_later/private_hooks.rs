//! A directory of git's hooks while a command runs: the command has a copy, and the real hooks stay as they are.
//!
//! A read-only directory would do as much for the owner. But husky, git-lfs and pre-commit write their hooks whenever
//! a project's dependencies are installed, and the installation would fail.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::commits::Trusted;
use super::content::{Content, files_below};
use super::finding::{Finding, Outcome};
use crate::keys::{self, Replacer};
use crate::no_follow::Entry;
use crate::project_directory::name_for;

const MOST_FILES: usize = 200;
const KEPT: &str = "untrusted-hooks";

pub struct PrivateHooks {
    real: PathBuf,
    copy: PathBuf,
    /// Each real file and its copy as they were at the start, by their path in the directory.
    at_start: BTreeMap<PathBuf, (Content, Content)>,
}

impl PrivateHooks {
    /// Makes the `copy`. `None` if the directory has too much in it to copy at each start.
    pub fn new(real: &Path, copy: &Path, replacer: &Replacer) -> Result<Option<Self>> {
        let mut files = files_below(real);
        files.retain(|file| !is_gits_sample(file));
        if files.len() > MOST_FILES {
            return Ok(None);
        }
        fs::create_dir(copy)?;
        let mut at_start = BTreeMap::new();
        for file in files {
            let Some(content) = Content::at(&file) else { continue };
            let shown = match &content {
                Content::File { bytes, mode } => match replacer.without_keys(&file, bytes)? {
                    keys::Outcome::Unchanged => content.clone(),
                    keys::Outcome::Copy(bytes) => Content::File { bytes, mode: *mode },
                    keys::Outcome::Absent => return Ok(None),
                },
                Content::Link(_) => content.clone(),
                Content::Stamp(_) => return Ok(None),
            };
            let name = file.strip_prefix(real)?;
            create_with_directories(&copy.join(name), &shown)?;
            at_start.insert(name.to_owned(), (content, shown));
        }
        Ok(Some(Self { real: real.to_owned(), copy: copy.to_owned(), at_start }))
    }

    /// Passes on what git checked out, and keeps the command's other changes in the `project_directory`.
    pub fn finish(self, trusted: &mut Trusted, project_directory: &Path) -> Option<Finding> {
        let mut changes = BTreeMap::new();
        for file in files_below(&self.copy) {
            let Some((name, content)) = file.strip_prefix(&self.copy).ok().zip(Content::at(&file)) else { continue };
            let is_same = self.at_start.get(name).is_some_and(|(_, shown)| shown.digest() == content.digest());
            let is_checked_out = !is_same && trusted.has(&self.real.join(name), &content);
            if !(is_same || is_checked_out && self.replace(name, Some(&content)).is_ok()) {
                changes.insert(name.to_owned(), content);
            }
        }
        for (name, (content, _)) in &self.at_start {
            let real = self.real.join(name);
            if self.copy.join(name).symlink_metadata().is_err() && trusted.has(&real, content) && trusted.lacks(&real) {
                let _ = self.replace(name, None);
            }
        }
        if changes.is_empty() {
            return None;
        }
        let outcome = match self.keep(&changes, project_directory) {
            Ok(kept) => Outcome::HooksKeptApart(kept),
            Err(error) => Outcome::HooksLost(format!("{error:#}")),
        };
        Some(outcome.at(&self.real))
    }

    /// Fails if the owner has changed the real file meanwhile.
    fn replace(&self, name: &Path, content: Option<&Content>) -> Result<()> {
        let real = self.real.join(name);
        anyhow::ensure!(Content::at(&real).as_ref() == self.at_start.get(name).map(|(original, _)| original));
        let entry = Entry::at(&real)?;
        let _ = entry.remove();
        Ok(content.map_or(Ok(()), |content| content.create_at(&entry))?)
    }

    /// The same changes get the same directory, so each installation of husky does not add one.
    fn keep(&self, changes: &BTreeMap<PathBuf, Content>, project_directory: &Path) -> Result<PathBuf> {
        let digests: Vec<String> = changes.iter().map(|(name, it)| format!("{name:?} {}", it.digest())).collect();
        let kept = project_directory.join(KEPT).join(name_for(&Path::new(&digests.join(" ")).join("hooks")));
        if !kept.exists() {
            changes.iter().try_for_each(|(name, content)| create_with_directories(&kept.join(name), content))?;
        }
        Ok(kept)
    }
}

fn is_gits_sample(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "sample") && file.iter().any(|name| name == ".git")
}

/// For directories of our own.
fn create_with_directories(file: &Path, content: &Content) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o755).create(file.with_file_name(""))?;
    Ok(content.create_at(&Entry::at(file)?)?)
}
