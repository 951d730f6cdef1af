//! Asking git about a file, in a repository that a confined command could have written.
//!
//! A question that git cannot answer counts as a no.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use memchr::memmem;
use sandbox::Grants;
use zeroize::Zeroizing;

use crate::git::isolated::IsolatedGit;
use crate::git::repository::git_directories_of;
use crate::key_files::reading;
use crate::plan::Plan;

/// A named pipe among the objects would hold git up for ever, and a long history for too long.
const TIME_LIMIT: Duration = Duration::from_secs(2);
const LARGEST_ANSWER: u64 = 32 << 20;
const LARGEST_INDEX: u64 = 512 << 20;
/// How many of a file's versions are searched for its keys.
const MOST_VERSIONS: &str = "--max-count=10";

type Keys = [Zeroizing<Vec<u8>>];

pub struct Git {
    /// The directories of `PATH`.
    programs: Vec<PathBuf>,
    grants: Grants,
    project: PathBuf,
}

/// A working tree. One with no repository yet has the directory that `git init` would make.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WorkTree {
    pub top: PathBuf,
    /// Where its index is.
    pub git_directory: PathBuf,
}

/// A file in git's index.
pub(super) struct Tracked {
    pub path: PathBuf,
    pub is_skipped: bool,
}

impl Git {
    pub fn new(plan: &Plan) -> Result<Self> {
        let programs = std::env::split_paths(plan.environment.text("PATH").unwrap_or("/usr/bin:/bin")).collect();
        Ok(Self { programs, grants: plan.grants.clone(), project: std::env::current_dir()? })
    }

    /// The top of the working tree that `file` is in, or else the project.
    pub fn top_of<'a>(&'a self, file: &'a Path) -> &'a Path {
        let mut above = file.ancestors().skip(1).take_while(|directory| self.grants.can_read(directory));
        above.find(|top| top.join(".git").symlink_metadata().is_ok()).unwrap_or(&self.project)
    }

    pub(super) fn work_tree_of(&self, file: &Path) -> Option<WorkTree> {
        let top = self.top_of(file);
        let (git_directory, _) = git_directories_of(top);
        let is_usable =
            file.starts_with(top) && !file.starts_with(&git_directory) && self.grants.can_read(&git_directory);
        is_usable.then(|| WorkTree { top: top.to_owned(), git_directory })
    }

    /// Whether the version of `file` in git's index has every one of `keys`, so that covering would hide nothing.
    ///
    /// A command could stage a list of guesses at a short password, so a version far larger than the file's `size`
    /// does not count.
    pub fn has_staged_all(&self, file: &Path, size: usize, keys: &Keys) -> bool {
        let staged = self.staged(file).filter(|staged| staged.len() <= 2 * size);
        staged.is_some_and(|staged| !keys.is_empty() && keys.iter().all(|key| has(&staged, key)))
    }

    pub fn has_staged_any(&self, file: &Path, keys: &Keys) -> bool {
        self.staged(file).is_some_and(|staged| keys.iter().any(|key| has(&staged, key)))
    }

    /// Whether one of the last versions of `file`, on any branch, has one of `keys`.
    pub fn has_committed_any(&self, file: &Path, keys: &Keys) -> bool {
        let Some(tree) = self.work_tree_of(file).filter(|tree| tree.git_directory.exists()) else { return false };
        let log = ["log", "--all", MOST_VERSIONS, "--format=", "--patch", "--text", "--no-renames", "--"];
        self.run(&tree, &log, &[file]).is_some_and(|patches| keys.iter().any(|key| has(&patches, longest_line(key))))
    }

    fn staged(&self, file: &Path) -> Option<Zeroizing<Vec<u8>>> {
        let tree = self.work_tree_of(file)?;
        let object: OsString =
            [OsStr::new(":0:"), file.strip_prefix(&tree.top).ok()?.as_os_str()].into_iter().collect();
        self.run(&tree, &["cat-file", "blob"], &[Path::new(&object)])
    }

    /// Those of `files` that are in the index. `None` if git cannot say.
    pub(super) fn tracked(&self, tree: &WorkTree, files: &[&Path]) -> Option<Vec<Tracked>> {
        if !could_have_any(tree, files) {
            return Some(Vec::new());
        }
        let listing = self.run(tree, &["ls-files", "-z", "-t", "--"], files)?;
        let entry = |line: &[u8]| {
            Some(Tracked { path: tree.top.join(OsStr::from_bytes(line.get(2..)?)), is_skipped: line[0] == b'S' })
        };
        Some(listing.split(|byte| *byte == 0).filter_map(entry).filter(|it| files.contains(&&*it.path)).collect())
    }

    /// Sets or clears the files' skip-worktree bit. Returns whether it could.
    pub(super) fn skip(&self, tree: &WorkTree, files: &[&Path], is_skipped: bool) -> bool {
        const ATTEMPTS: u32 = 5;
        // git would write wherever a link in the index's place leads.
        let index = tree.git_directory.join("index");
        if !self.grants.can_write(&index) || !matches!(reading::open(&index), Ok(Some(_))) {
            return false;
        }
        let flag = if is_skipped { "--skip-worktree" } else { "--no-skip-worktree" };
        // Another git may hold the index's lock for a moment.
        (0..ATTEMPTS).any(|attempt| {
            std::thread::sleep(Duration::from_millis(20) * attempt);
            self.run(tree, &["update-index", flag, "--"], files).is_some()
        })
    }

    /// What git prints, if it succeeds.
    fn run(&self, tree: &WorkTree, arguments: &[&str], paths: &[&Path]) -> Option<Zeroizing<Vec<u8>>> {
        let isolated = self.borrowing_from(tree)?;
        let (answer, output) = UnixStream::pair().ok()?;
        answer.set_read_timeout(Some(TIME_LIMIT)).ok()?;
        let mut git = isolated
            .command()
            .args(arguments)
            .args(paths)
            .current_dir(&tree.top)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .env("GIT_WORK_TREE", &tree.top)
            .env("GIT_INDEX_FILE", tree.git_directory.join("index"))
            .stdout(OwnedFd::from(output))
            .spawn()
            .ok()?;
        let mut printed = Zeroizing::new(Vec::new());
        let is_whole =
            answer.take(LARGEST_ANSWER).read_to_end(&mut printed).is_ok_and(|it| (it as u64) < LARGEST_ANSWER);
        if !is_whole {
            let _ = git.kill();
        }
        (git.wait().is_ok_and(|status| status.success()) && is_whole).then_some(printed)
    }

    fn borrowing_from(&self, tree: &WorkTree) -> Option<IsolatedGit> {
        let (own, shared) = git_directories_of(&tree.top);
        if own != tree.git_directory || !self.grants.can_read(&shared) {
            return None;
        }
        let config = reading::read(&shared.join("config"), false).ok().flatten();
        let is_sha256 = config.is_some_and(|(config, _)| has(&config.to_ascii_lowercase(), b"objectformat = sha256"));
        let isolated =
            IsolatedGit::new(&self.programs, &self.grants.writable(), &[shared.clone()].into(), is_sha256).ok()?;
        for name in ["refs", "packed-refs", "shallow"] {
            isolated.borrow(&shared, name).ok()?;
        }
        // The larger part of a split index.
        let names = own.read_dir().ok()?.flatten().map(|entry| entry.file_name());
        for name in names.filter(|name| name.as_bytes().starts_with(b"sharedindex.")) {
            isolated.borrow(&own, name).ok()?;
        }
        Some(isolated)
    }
}

/// A look at the index's bytes, which spares nearly every run the time that git takes to load a large index.
fn could_have_any(tree: &WorkTree, files: &[&Path]) -> bool {
    const CHUNK_BYTES: u64 = 64 << 10;
    const OVERLAP_BYTES: usize = 4096;
    let Ok(Some(index)) = reading::open(&tree.git_directory.join("index")) else { return false };
    let names = files.iter().filter_map(|file| file.strip_prefix(&tree.top).ok());
    let mut wanted: Vec<Vec<u8>> = names.map(|name| [name.as_os_str().as_bytes(), b"\0"].concat()).collect();
    // A split index has most of its entries in another file.
    wanted.push(b"link\0\0".to_vec());
    let (mut index, mut window) = (index.take(LARGEST_INDEX), Vec::with_capacity(2 * CHUNK_BYTES as usize));
    while index.by_ref().take(CHUNK_BYTES).read_to_end(&mut window).is_ok_and(|read| read > 0) {
        // Version 4 has only the part of a path that differs from the path before.
        if window.starts_with(b"DIRC\0\0\0\x04") || wanted.iter().any(|name| has(&window, name)) {
            return true;
        }
        window.drain(..window.len().saturating_sub(OVERLAP_BYTES));
    }
    false
}

fn has(bytes: &[u8], key: &[u8]) -> bool {
    !key.is_empty() && memmem::find(bytes, key).is_some()
}

/// A patch has a sign before each line.
fn longest_line(key: &[u8]) -> &[u8] {
    key.split(|byte| *byte == b'\n').max_by_key(|line| line.len()).unwrap_or(key)
}
