//! What the command must be able to write, and what runs later outside. It is compared when the command has ended.
//!
//! A file's change time is the evidence, since no ordinary user can set that back.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::files::lossy_text;

/// In a repository's own directory, and in those of its submodules and worktrees.
const OF_GIT: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
/// Git's large directories, where a branch may have one of those names.
const GIT_DATA: [&str; 4] = ["objects", "refs", "logs", "lfs"];

/// Seconds and nanoseconds.
type ChangeTime = (i64, i64);
/// Of an entry itself and of what it links to: the inode, the mode, the size, and the time unless it is a directory.
type Mark = [Option<(u64, u32, u64, ChangeTime)>; 2];
type Marks = BTreeMap<PathBuf, Mark>;

#[derive(Default)]
pub struct Watch {
    /// These are listed at the start, so a removal shows too.
    pub paths: Vec<PathBuf>,
    /// These are searched at the end, for `names`.
    trees: Vec<PathBuf>,
    git_directory: Option<PathBuf>,
    names: Vec<String>,
    before: Marks,
    started: ChangeTime,
}

impl Watch {
    /// Of `watched`, those that are not absolute count anywhere in `trees`.
    pub fn new(watched: Vec<PathBuf>, trees: Vec<PathBuf>, git_directory: Option<PathBuf>) -> Self {
        let plain = watched.iter().map(|path| path.components().filter(|part| *part != Component::CurDir).collect());
        let (mut paths, relative): (Vec<PathBuf>, Vec<PathBuf>) = plain.partition(|path: &PathBuf| path.is_absolute());
        for tree in &trees {
            paths.extend(relative.iter().map(|name| tree.join(name)));
            paths.extend(Some(tree.join(".git")).filter(|dot_git| dot_git.is_file()));
        }
        paths.extend(git_directory.iter().flat_map(|directory| OF_GIT.map(|name| directory.join(name))));
        let names = relative.iter().map(|name| name.to_string_lossy().into_owned()).collect();
        Self { paths, trees, git_directory, names, ..Self::default() }
    }

    /// `just_made` is a new file, whose time is the file system's own "now".
    pub fn start(&mut self, just_made: &Metadata) {
        self.started = change_time(just_made);
        self.before = self.marks();
    }

    /// Each path with what happened to it.
    pub fn changes(&self) -> BTreeMap<PathBuf, &'static str> {
        let mut changes = BTreeMap::new();
        let after = self.marks();
        for (path, mark) in &after {
            if self.before.get(path).is_some_and(|earlier| earlier != mark) {
                changes.insert(path.clone(), "changed");
            }
        }
        let is_empty_directory = |path: &Path| !path.is_symlink() && path.read_dir().is_ok_and(|it| it.count() == 0);
        changes.extend(
            only_in(&after, &self.before).filter(|path| !is_empty_directory(path)).map(|path| (path, "created")),
        );
        changes.extend(only_in(&self.before, &after).map(|path| (path, "removed")));
        for tree in self.trees.iter().chain(&self.git_directory) {
            self.search(tree, &mut changes);
        }
        changes
    }

    fn marks(&self) -> Marks {
        self.paths.iter().flat_map(|path| marks_below(path)).collect()
    }

    /// For what lies deeper, such as a repository inside the project, whose config git obeys too.
    fn search(&self, tree: &Path, changes: &mut BTreeMap<PathBuf, &'static str>) {
        let mut directories = vec![tree.to_owned()];
        while let Some(directory) = directories.pop() {
            let Ok(entries) = directory.read_dir() else {
                if self.was_touched(&directory) || directory.symlink_metadata().is_err() {
                    changes.insert(directory, "unreadable");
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
                    is_among(&name, &OF_GIT) && !is_usual_commondir(&path)
                } else {
                    (name == ".git" && !is_directory) || (!is_packages && self.has_watched_name(&path))
                };
                if runs_later && !self.paths.contains(&path) {
                    if marks_below(&path).iter().any(|(below, _)| self.was_touched(below)) {
                        changes.insert(path, "written");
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

/// A directory stands for all that is in it.
fn only_in<'a>(these: &'a Marks, those: &'a Marks) -> impl Iterator<Item = PathBuf> {
    let is_only_here = |path: &Path| these.contains_key(path) && !those.contains_key(path);
    these.keys().filter(move |path| is_only_here(path) && !path.parent().is_some_and(is_only_here)).cloned()
}

/// As `git worktree add` writes it. Another would have git take its config from elsewhere.
fn is_usual_commondir(path: &Path) -> bool {
    let is_of_a_worktree = path.ancestors().nth(2).is_some_and(|above| above.ends_with("worktrees"));
    is_of_a_worktree && path.ends_with("commondir") && lossy_text(path).is_some_and(|text| text == "../..\n")
}

/// A submodule could have one of these names too, and its directory has no HEAD beside it.
fn is_git_data(directory: &Path, name: &OsStr) -> bool {
    is_among(name, &GIT_DATA) && !directory.ends_with("modules") && directory.join("HEAD").is_file()
}

fn is_among(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name == *known)
}

/// It follows a link to a directory only at the top.
fn marks_below(top: &Path) -> Vec<(PathBuf, Mark)> {
    let (mut marks, mut paths) = (Vec::new(), vec![top.to_owned()]);
    while let Some(path) = paths.pop() {
        let Ok(own) = path.symlink_metadata() else { continue };
        if own.is_dir() || path == top {
            paths.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
        let target = own.is_symlink().then(|| path.metadata().ok()).flatten();
        let mark = [Some(own), target].map(|metadata| {
            metadata.map(|it| {
                if it.is_dir() {
                    (it.ino(), it.mode(), 0, (0, 0))
                } else {
                    (it.ino(), it.mode(), it.len(), change_time(&it))
                }
            })
        });
        marks.push((path, mark));
    }
    marks
}

fn change_time(metadata: &Metadata) -> ChangeTime {
    (metadata.ctime(), metadata.ctime_nsec())
}
