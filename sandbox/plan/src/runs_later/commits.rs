//! Telling a file that was checked out from a file that was planted.
//!
//! A commit is trusted if it was there when the run started, unless it appeared during an earlier confined run.
//! Otherwise one run could commit a file and the next check it out. It becomes trusted once the owner builds on it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sandbox::writable::Writable;
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::content::Content;
use super::scope::Scope;
use crate::git::objects::Objects;
use crate::git::refs;
use crate::git::repository::{git_directories_of, submodule_directories};
use crate::index::replace_file;

const FILE: &str = "commits.json";
const MOST_REPOSITORIES: usize = 8;
const MOST_EARLIER_TIPS: usize = 512;

/// What is remembered of a project's commits between runs.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    /// The tips that appeared during a confined run.
    made_inside: BTreeSet<String>,
    /// The trusted tips from which those have moved on.
    earlier: BTreeSet<String>,
    /// Whether the commit `head` has each of these paths.
    head: String,
    is_tracked: BTreeMap<String, bool>,
}

/// The trusted commits of a baseline. git is started only when a file has to be looked up.
pub struct Trusted<'a> {
    baseline: &'a Baseline,
    opened: Option<Option<Objects>>,
}

impl Remembered {
    pub fn load(project_directory: &Path) -> Self {
        let stored = std::fs::read(project_directory.join(FILE)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub fn save(&self, project_directory: &Path) -> anyhow::Result<()> {
        if *self != Self::load(project_directory) {
            replace_file(&project_directory.join(FILE), &serde_json::to_vec(self)?)?;
        }
        Ok(())
    }

    /// Notes in `baseline` which commits there are, and which of them are trusted. `running` is the oldest other run.
    pub fn note_start(&self, baseline: &mut Baseline, running: Option<&Baseline>) {
        baseline.tips = tips(&baseline.scope, baseline.git_directories.iter());
        baseline.trusted_tips = match running {
            Some(running) => running.trusted_tips.clone(),
            None => &(&baseline.tips - &self.made_inside) | &self.earlier,
        };
    }

    pub fn note_end(&mut self, baseline: &Baseline, git_directories: &BTreeSet<PathBuf>) {
        let now = tips(&baseline.scope, git_directories.iter());
        let appeared = &(&now - &baseline.tips) - &baseline.trusted_tips;
        self.made_inside = &(&self.made_inside & &now) | &appeared;
        let left_behind = baseline.trusted_tips.difference(&now).filter(|_| !self.made_inside.is_empty());
        self.earlier = left_behind.take(MOST_EARLIER_TIPS).cloned().collect();
    }

    /// Those of the `paths` that the commit which is checked out lacks, so that git has no reason to replace them.
    pub fn untracked(&mut self, scope: &Scope, paths: Vec<PathBuf>) -> Vec<PathBuf> {
        let Some((top, (head, shared))) = scope.top.first().and_then(|top| Some((top, head_of(top)?))) else {
            return paths;
        };
        if head != self.head {
            (self.head, self.is_tracked) = (head.clone(), BTreeMap::new());
        }
        let mut objects = None;
        let mut is_tracked = |path: &PathBuf| {
            let Ok(from_top) = path.strip_prefix(top) else { return false };
            *self.is_tracked.entry(from_top.to_string_lossy().into_owned()).or_insert_with(|| {
                let objects =
                    objects.get_or_insert_with(|| open(scope, std::slice::from_ref(&shared), [head.clone()].into()));
                objects.as_mut().is_some_and(|objects| objects.has_path(&head, from_top))
            })
        };
        paths.into_iter().filter(|path| !is_tracked(path)).collect()
    }
}

impl<'a> Trusted<'a> {
    pub fn of(baseline: &'a Baseline) -> Self {
        Self { baseline, opened: None }
    }

    /// Whether a trusted commit has just this `content` at `path`, in one of the working trees around `path`.
    pub fn has(&mut self, path: &Path, content: &Content) -> bool {
        let Some((mode, bytes)) = content.as_in_git() else { return false };
        let Some(objects) = self.open() else { return false };
        // With `core.autocrlf`, git changes the line ends of what it checks out.
        let with_line_feeds = str::from_utf8(bytes).map(|text| text.replace("\r\n", "\n")).unwrap_or_default();
        let has_other_ends = !with_line_feeds.is_empty() && with_line_feeds.len() != bytes.len();
        let forms = [bytes].into_iter().chain(has_other_ends.then_some(with_line_feeds.as_bytes()));
        forms.into_iter().any(|form| from_tops(path).any(|from_top| objects.has_file(from_top, mode, form)))
    }

    /// Whether a trusted commit is checked out that has nothing at `path`.
    pub fn lacks(&mut self, path: &Path) -> bool {
        let Some(top) = path.ancestors().skip(1).find(|top| is_top(top)) else { return false };
        let Some(((head, _), from_top)) = head_of(top).zip(path.strip_prefix(top).ok()) else { return false };
        self.open().is_some_and(|objects| !objects.has_path(&head, from_top) && objects.is_in_history(&head))
    }

    fn open(&mut self) -> Option<&mut Objects> {
        let Baseline { scope, git_directories, trusted_tips, .. } = self.baseline;
        let open_all = || open(scope, git_directories, trusted_tips.clone());
        self.opened.get_or_insert_with(open_all).as_mut()
    }
}

/// Those of the project's own repository, and of the first few others that the command can write.
fn tips<'a>(scope: &Scope, git_directories: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<String> {
    let own = scope.top.first().map(|top| git_directories_of(top).1);
    let others =
        git_directories.filter(|it| Some(*it) != own.as_ref() && scope.can_write(it) && it.join("objects").is_dir());
    others.take(MOST_REPOSITORIES).cloned().chain(own.clone()).flat_map(|directory| refs::tips(&directory)).collect()
}

fn is_top(directory: &Path) -> bool {
    directory.join(".git").symlink_metadata().is_ok()
}

fn from_tops(path: &Path) -> impl Iterator<Item = &Path> {
    let is_in_a_git_directory = |from_top: &&Path| from_top.starts_with(".git");
    let all = path.ancestors().skip(1).filter(|top| is_top(top)).filter_map(|top| path.strip_prefix(top).ok());
    all.take_while(move |from_top| !is_in_a_git_directory(from_top))
}

/// The commit that is checked out in `top`, and the git directory that has it.
fn head_of(top: &Path) -> Option<(String, PathBuf)> {
    let (own, shared) = git_directories_of(top);
    Some((refs::head(&own, &shared)?, shared))
}

fn open(scope: &Scope, git_directories: &[PathBuf], tips: BTreeSet<String>) -> Option<Objects> {
    let (mut all, mut queue) = (BTreeSet::new(), git_directories.to_vec());
    while let Some(directory) = queue.pop() {
        if directory.join("objects").is_dir() && !directory.is_symlink() && all.insert(directory.clone()) {
            queue.extend(submodule_directories(&directory));
        }
    }
    Objects::open(&scope.programs, &Writable(scope.writable.clone()), &all, tips).ok()
}
