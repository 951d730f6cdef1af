//! Worktrees outside the project, which either the command or the owner cannot see.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::content::entries_of;
use super::finding::{Finding, Outcome};
use crate::no_follow::Entry;

const LONGEST_PATH: u64 = 4096;

pub struct Worktree {
    /// Its own git directory, inside that of the repository.
    pub git_directory: PathBuf,
    /// The `.git` file at its top, which need not exist.
    pub dot_git: PathBuf,
}

/// The worktrees that were added to a repository.
pub fn of(git_directory: &Path) -> Vec<Worktree> {
    let read = |git_directory: PathBuf| {
        let named = Entry::at(&git_directory.join("gitdir")).and_then(|entry| entry.read(LONGEST_PATH)).ok()?;
        let dot_git = sandbox::writable::resolve(&git_directory.join(str::from_utf8(&named).ok()?.trim_end())).real;
        dot_git.ends_with(".git").then_some(Worktree { git_directory, dot_git })
    };
    entries_of(&git_directory.join("worktrees")).into_iter().filter_map(read).collect()
}

impl Worktree {
    /// Where a worktree that the command added has ended up, unless it is where git says.
    /// `private` has the command's private directories, each with where it is kept.
    pub fn whereabouts(&self, private: &BTreeMap<PathBuf, PathBuf>) -> Option<Finding> {
        let top = self.dot_git.parent().filter(|_| self.dot_git.symlink_metadata().is_err())?;
        let mut places = private.iter().filter_map(|(inside, kept)| Some(kept.join(top.strip_prefix(inside).ok()?)));
        let kept = places.find(|kept| kept.join(".git").is_file());
        Some(kept.map_or(Outcome::WorktreeGone, Outcome::WorktreeKept).at(top))
    }
}
