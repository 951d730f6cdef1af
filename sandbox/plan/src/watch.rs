//! Files that the command must be able to write and that run later outside the sandbox. They are compared at the end.
//!
//! A file's change time is the evidence, since no ordinary user can set it back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// What git runs or obeys in a git directory, also in that of a submodule or a worktree.
const GIT_FILES: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// Git's large directories, which are not searched, since a branch may be called `hooks` or `config`.
const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

/// Seconds and nanoseconds.
type ChangeTime = (i64, i64);
type Snapshot = BTreeMap<PathBuf, EntryState>;

#[derive(PartialEq)]
struct EntryState {
    own: FileState,
    link_target: Option<FileState>,
}

#[derive(PartialEq)]
struct FileState {
    inode: u64,
    mode: u32,
    /// `None` for a directory, whose entries are compared one by one.
    size_and_time: Option<(u64, ChangeTime)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Created,
    Changed,
    Removed,
    /// Created or changed, in a place that was not listed at the start.
    Written,
    /// A directory that can no longer be searched.
    Unreadable,
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Created => "created",
            Self::Changed => "changed",
            Self::Removed => "removed",
            Self::Written => "written",
            Self::Unreadable => "unreadable",
        })
    }
}

impl FileState {
    fn of(metadata: &Metadata) -> Self {
        let size_and_time = (!metadata.is_dir()).then(|| (metadata.len(), change_time(metadata)));
        Self { inode: metadata.ino(), mode: metadata.mode(), size_and_time }
    }
}

#[derive(Default)]
pub struct Watch {
    /// Paths whose state is recorded at the start, so a removal shows too.
    pub paths: Vec<PathBuf>,
    /// Directories that are searched at the end for `names`.
    trees: Vec<PathBuf>,
    git_directory: Option<PathBuf>,
    names: Vec<String>,
    before: Snapshot,
    started: ChangeTime,
}

impl Watch {
    /// A relative path in `watched` counts at any depth in `trees`.
    pub fn new(watched: Vec<PathBuf>, trees: Vec<PathBuf>, git_directory: Option<PathBuf>) -> Self {
        let plain = watched.iter().map(|path| path.components().filter(|part| *part != Component::CurDir).collect());
        let (mut paths, relative): (Vec<PathBuf>, Vec<PathBuf>) = plain.partition(|path: &PathBuf| path.is_absolute());
        for tree in &trees {
            paths.extend(relative.iter().map(|name| tree.join(name)));
            paths.extend(Some(tree.join(".git")).filter(|dot_git| dot_git.is_file()));
        }
        paths.extend(git_directory.iter().flat_map(|directory| GIT_FILES.map(|name| directory.join(name))));
        let names = relative.iter().map(|name| name.to_string_lossy().into_owned()).collect();
        Self { paths, trees, git_directory, names, ..Self::default() }
    }

    /// `new_file` was made a moment ago, so its time is the file system's own "now".
    pub fn start(&mut self, new_file: &Metadata) {
        self.started = change_time(new_file);
        self.before = self.snapshot();
    }

    /// Each path with what happened to it.
    pub fn changes(&self) -> BTreeMap<PathBuf, Change> {
        let mut changes = BTreeMap::new();
        let after = self.snapshot();
        for (path, state) in &after {
            if self.before.get(path).is_some_and(|earlier| earlier != state) {
                changes.insert(path.clone(), Change::Changed);
            }
        }
        let is_empty_directory =
            |path: &Path| !path.is_symlink() && path.read_dir().is_ok_and(|entries| entries.count() == 0);
        changes.extend(
            only_in(&after, &self.before).filter(|path| !is_empty_directory(path)).map(|path| (path, Change::Created)),
        );
        changes.extend(only_in(&self.before, &after).map(|path| (path, Change::Removed)));
        for tree in self.trees.iter().chain(&self.git_directory) {
            self.search(tree, &mut changes);
        }
        changes
    }

    fn snapshot(&self) -> Snapshot {
        self.paths.iter().flat_map(|path| states_below(path)).collect()
    }

    /// Finds what lies deeper than the recorded paths, such as a repository inside the project, whose config git obeys too.
    fn search(&self, tree: &Path, changes: &mut BTreeMap<PathBuf, Change>) {
        let mut directories = vec![tree.to_owned()];
        while let Some(directory) = directories.pop() {
            let Ok(entries) = directory.read_dir() else {
                if self.was_touched(&directory) || directory.symlink_metadata().is_err() {
                    changes.insert(directory, Change::Unreadable);
                }
                continue;
            };
            let is_of_git = self.git_directory.as_ref().is_some_and(|own| directory.starts_with(own))
                || directory.iter().any(|part| part == ".git");
            let is_packages = directory.iter().any(|part| part == "node_modules" || part == "site-packages");
            for entry in entries.flatten() {
                let (path, name) = (entry.path(), entry.file_name());
                let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
                let runs_later = if is_of_git {
                    is_among(&name, &GIT_FILES) && !is_usual_commondir(&path)
                } else {
                    (name == ".git" && !is_directory) || (!is_packages && self.has_watched_name(&path))
                };
                if runs_later && !self.paths.contains(&path) {
                    if states_below(&path).iter().any(|(below, _)| self.was_touched(below)) {
                        changes.insert(path, Change::Written);
                    }
                } else if is_directory && !runs_later && !(is_of_git && is_git_data(&directory, &name)) {
                    directories.push(path);
                }
            }
        }
    }

    fn has_watched_name(&self, path: &Path) -> bool {
        let bytes = path.as_os_str().as_encoded_bytes();
        self.names.iter().any(|name| bytes.ends_with(name.as_bytes()) && path.ends_with(name))
    }

    fn was_touched(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|metadata| change_time(&metadata) >= self.started)
    }
}

/// The paths that `these` have and `those` lack. A directory stands for all that is in it.
fn only_in<'a>(these: &'a Snapshot, those: &'a Snapshot) -> impl Iterator<Item = PathBuf> {
    let is_only_here = |path: &Path| these.contains_key(path) && !those.contains_key(path);
    these.keys().filter(move |path| is_only_here(path) && !path.parent().is_some_and(is_only_here)).cloned()
}

/// Whether `path` is a `commondir` as `git worktree add` writes it. Any other would have git take its config from elsewhere.
fn is_usual_commondir(path: &Path) -> bool {
    let is_of_a_worktree = path.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"));
    is_of_a_worktree && path.ends_with("commondir") && textfile::read_lossy(path).is_some_and(|text| text == "../..\n")
}

/// A submodule could be called `objects` too, but its directory has no HEAD beside it.
fn is_git_data(directory: &Path, name: &OsStr) -> bool {
    is_among(name, &GIT_DATA) && !directory.ends_with("modules") && directory.join("HEAD").is_file()
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known)
}

/// A link to a directory is followed only if it is `top` itself.
fn states_below(top: &Path) -> Vec<(PathBuf, EntryState)> {
    let (mut states, mut paths) = (Vec::new(), vec![top.to_owned()]);
    while let Some(path) = paths.pop() {
        let Ok(own) = path.symlink_metadata() else { continue };
        if own.is_dir() || path == top {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        let target = own.is_symlink().then(|| path.metadata().ok()).flatten();
        states.push((path, EntryState { own: FileState::of(&own), link_target: target.as_ref().map(FileState::of) }));
    }
    states
}

fn change_time(metadata: &Metadata) -> ChangeTime {
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::TestHome;

    #[test]
    fn only_what_runs_later_is_reported() {
        let home = TestHome::new();
        for file in [".envrc", ".vscode/tasks.json", ".vscode/kept.json", ".git/HEAD", ".git/config", "start"] {
            home.write(file, "");
        }
        let names = [".envrc", ".vscode", ".husky"].map(PathBuf::from).into();
        let mut watch = Watch::new(names, vec![home.path("")], Some(home.path(".git")));
        watch.start(&home.path("start").metadata().unwrap());
        assert_eq!(watch.changes(), BTreeMap::new());

        let harmless = ["main.rs", ".git/refs/heads/config", "node_modules/a/.envrc"];
        for file in [".envrc", ".husky/pre-commit", "sub/.git/config"].iter().chain(&harmless) {
            home.write(file, "new");
        }
        std::fs::remove_file(home.path(".vscode/tasks.json")).unwrap();
        let expected = [
            (".envrc", Change::Changed),
            (".husky", Change::Created),
            (".vscode/tasks.json", Change::Removed),
            ("sub/.git/config", Change::Written),
        ];
        assert_eq!(watch.changes(), expected.map(|(file, change)| (home.path(file), change)).into());
    }
}
