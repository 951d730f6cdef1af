//! The index of a project's trees: every directory, with the entries in it that matter to confining.
//!
//! It is kept between runs. A directory is listed again only if its change time has moved, which happens whenever an
//! entry is created, renamed or removed, and which no ordinary user can set back. No link is followed, and no directory
//! is left out, whatever its name.

mod listing;
mod stored;
#[cfg(test)]
mod tests;
mod time;

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use listing::Kind;
pub(crate) use listing::{LONGEST_PATH, files_in, open_directory};
pub(crate) use stored::replace_file;
pub use time::Time;

use self::listing::{Directory, Stamp};
use crate::parallel;

const STAMPS_IN_A_BATCH: usize = 500;
const BATCHES_PER_THREAD: usize = 3;
/// With fewer, opening their parent costs more than it saves.
const MANY_SIBLINGS: usize = 4;
pub(crate) const LISTINGS_PER_THREAD: usize = 100;

/// A clone is cheap.
#[derive(Clone, Default)]
pub struct Index {
    trees: Vec<PathBuf>,
    /// Where it is kept.
    file: Option<PathBuf>,
    refreshed_at: Time,
    /// Each comes after the directory that it is in.
    directories: Arc<Vec<Arc<Directory>>>,
}

impl Index {
    /// The index of `trees` as they are now. They have no link in their paths, and may lie in each other.
    /// `kept_in` is a directory that no confined command can write.
    pub fn open(trees: &[PathBuf], kept_in: Option<&Path>) -> Self {
        let is_outermost = |tree: &&PathBuf| !trees.iter().any(|other| other != *tree && tree.starts_with(other));
        let mut trees: Vec<PathBuf> = trees.iter().filter(is_outermost).cloned().collect();
        trees.sort();
        trees.dedup();
        let file = kept_in.map(|directory| directory.join(stored::file_name(&trees)));
        let directories = file.as_deref().and_then(stored::read).unwrap_or_default();
        let mut index = Self { trees, file, refreshed_at: Time::default(), directories: Arc::new(directories) };
        index.refresh();
        index
    }

    /// Brings the index up to date, and keeps it for the next run. Returns each directory that is new, or whose entries
    /// or mode may have changed. A file that is rewritten in place does not change its directory.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        self.refreshed_at = Time::now();
        let are_current = self.check_all();
        let has_all_trees = || self.trees.iter().all(|tree| self.directories.iter().any(|known| known.path == *tree));
        if !are_current.contains(&false) && has_all_trees() {
            return Vec::new();
        }
        let known = self.directories.iter().zip(are_current);
        let known: HashMap<&OsStr, _> = known.map(|known| (known.0.path.as_os_str(), known)).collect();
        let (mut directories, mut changed) = (Vec::new(), Vec::new());
        let look_at = |path: &PathBuf| match known.get(path.as_os_str()) {
            Some((directory, true)) => Some((Arc::clone(directory), false)),
            earlier => {
                let listed = Directory::list(path, self.refreshed_at, earlier.map(|(earlier, _)| &***earlier))?;
                Some((Arc::new(listed), true))
            }
        };
        // One depth after another, since each names the directories of the next.
        let mut paths = self.trees.clone();
        while !paths.is_empty() {
            let of_this_depth = parallel::map(&std::mem::take(&mut paths), LISTINGS_PER_THREAD, look_at);
            for (directory, has_changed) in of_this_depth.into_iter().flatten() {
                changed.extend(has_changed.then(|| directory.path.clone()));
                let below = directory.entries().filter(|(_, kind)| *kind == Kind::Directory);
                paths.extend(below.map(|(name, _)| directory.path.join(name)));
                directories.push(directory);
            }
        }
        self.directories = Arc::new(directories);
        if let Some(file) = &self.file {
            // Without the file, the next run only takes longer.
            let _ = stored::write(file, &self.directories);
        }
        changed
    }

    /// Whether each directory is still as it was listed.
    fn check_all(&self) -> Vec<bool> {
        let batches: Vec<_> = self.directories.chunks(STAMPS_IN_A_BATCH).collect();
        let check = |batch: &&[Arc<Directory>]| -> Vec<bool> {
            let groups = batch.chunk_by(|one, next| one.parent_and_name().0 == next.parent_and_name().0);
            groups.flat_map(check_siblings).collect()
        };
        parallel::map(&batches, BATCHES_PER_THREAD, check).concat()
    }

    /// The index has every change from before this moment.
    pub fn refreshed_at(&self) -> Time {
        self.refreshed_at
    }

    pub fn trees(&self) -> &[PathBuf] {
        &self.trees
    }

    /// Every directory of the trees.
    pub fn directories(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().map(|directory| directory.path.as_path())
    }

    /// The directories that cannot be listed or entered, and so may hold anything.
    pub fn unreadable(&self) -> impl Iterator<Item = &Path> {
        self.directories.iter().filter(|directory| !directory.is_readable).map(|directory| directory.path.as_path())
    }

    /// The notable entries, each as its directory, its name and its kind. Those are all directories, links and sockets,
    /// and the files that are hidden, are called `HEAD`, or are named as a sensitive place or a file of keys is.
    pub fn entries(&self) -> impl Iterator<Item = (&Path, &OsStr, Kind)> {
        self.directories
            .iter()
            .flat_map(|directory| directory.entries().map(|(name, kind)| (directory.path.as_path(), name, kind)))
    }

    /// The paths of the notable entries that have one of `names`.
    pub fn named(&self, names: &[impl AsRef<OsStr>]) -> Vec<PathBuf> {
        let found = self.entries().filter(|(_, name, _)| names.iter().any(|wanted| wanted.as_ref() == *name));
        found.map(|(directory, name, _)| directory.join(name)).collect()
    }

    /// Each directory, with when its entries last changed and when it was first seen at its path.
    pub(crate) fn times(&self) -> impl Iterator<Item = (&Path, Time, Time)> {
        self.directories.iter().map(|known| (known.path.as_path(), known.stamp.changed, known.first_seen))
    }

    /// A file beside the index's own, for what else is known of the same trees.
    pub(crate) fn file_beside(&self, extension: impl Into<OsString>) -> Option<PathBuf> {
        Some(self.file.as_ref()?.with_extension(extension.into()))
    }
}

/// Whether each is still as it was listed. Walking a path is most of the work, so the parent's is walked only once.
fn check_siblings(siblings: &[Arc<Directory>]) -> Vec<bool> {
    let open_parent = || open_directory(siblings[0].parent_and_name().0.as_ref()).ok();
    let parent = if siblings.len() >= MANY_SIBLINGS { open_parent() } else { None };
    let stamp_now = |known: &Directory| match &parent {
        Some(parent) => Stamp::at(parent, known.parent_and_name().1.as_ref()),
        None => Stamp::of(&known.path),
    };
    siblings.iter().map(|known| known.is_settled && stamp_now(known) == Some(known.stamp)).collect()
}
