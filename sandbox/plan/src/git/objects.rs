//! Looking up files in commits, where a confined command could have written the repository's config and its objects.
//!
//! Each object that git returns is checked against its id, which git itself does not always do.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use sandbox::writable::Writable;

use super::isolated::IsolatedGit;
use super::refs::id_in;

/// A named pipe among the objects would hold git up for ever.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MOST_COMMITS: usize = 2000;
const LARGEST_OBJECT: usize = 8 << 20;
const SHA256_DIGITS: usize = 64;
/// The mode of a submodule.
const COMMIT: &str = "160000";

/// The modes that git records.
pub const FILE: &str = "100644";
pub const EXECUTABLE: &str = "100755";
pub const LINK: &str = "120000";

pub struct Objects {
    git: Child,
    channel: BufReader<UnixStream>,
    deadline: Instant,
    read: HashMap<String, Option<Rc<[u8]>>>,
    tips: BTreeSet<String>,
    /// Each path that was looked up, with what the tips and their ancestors have there.
    versions: HashMap<PathBuf, Rc<BTreeSet<TreeEntry>>>,
    _isolated: IsolatedGit,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TreeEntry {
    mode: String,
    id: String,
}

impl Objects {
    /// The history starts at `tips`.
    pub fn open(
        programs: &[PathBuf],
        writable: &Writable,
        git_directories: &BTreeSet<PathBuf>,
        tips: BTreeSet<String>,
    ) -> Result<Self> {
        let is_sha256 = tips.first().is_some_and(|id| id.len() == SHA256_DIGITS);
        let isolated = IsolatedGit::new(programs, writable, git_directories, is_sha256)?;
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TIME_LIMIT))?;
        let mut command = isolated.command();
        command.args(["cat-file", "--batch"]).stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        let (channel, deadline) = (BufReader::new(ours), Instant::now() + TIME_LIMIT);
        let (read, versions) = (HashMap::new(), HashMap::new());
        Ok(Self { git: command.spawn()?, channel, deadline, read, tips, versions, _isolated: isolated })
    }

    /// Whether `commit` has a file or a directory at `path`.
    pub fn has_path(&mut self, commit: &str, path: &Path) -> bool {
        self.entry_at(commit, path).is_some()
    }

    pub fn is_in_history(&mut self, commit: &str) -> bool {
        self.tips.contains(commit) || self.versions_at("".as_ref()).contains(&TreeEntry::of_commit(commit))
    }

    /// Whether a commit of the history has just this file at `path`, also in a submodule.
    pub fn has_file(&mut self, path: &Path, mode: &str, contents: &[u8]) -> bool {
        let Some(digits) = self.tips.first().map(String::len) else { return false };
        let file = TreeEntry { mode: mode.to_owned(), id: id_of("blob", contents, digits) };
        // The tips come first, which spares a checkout of a branch the walk through the history.
        let is_at_a_tip = self.tips.clone().iter().any(|tip| self.entry_at(tip, path).as_ref() == Some(&file));
        is_at_a_tip || self.versions_at(path).contains(&file)
    }

    fn versions_at(&mut self, path: &Path) -> Rc<BTreeSet<TreeEntry>> {
        if !self.versions.contains_key(path) {
            let versions = match path.parent().zip(path.file_name()) {
                Some((above, name)) => self.versions_at(above).iter().filter_map(|it| self.child(it, name)).collect(),
                None => self.history(),
            };
            self.versions.insert(path.to_owned(), Rc::new(versions));
        }
        self.versions[path].clone()
    }

    /// The tips and their nearest ancestors.
    fn history(&mut self) -> BTreeSet<TreeEntry> {
        let mut queue: VecDeque<String> = self.tips.iter().cloned().collect();
        let mut commits = BTreeSet::new();
        while let Some(id) = queue.pop_front().filter(|_| commits.len() < MOST_COMMITS) {
            if commits.insert(TreeEntry::of_commit(&id)) {
                // An annotated tag names its commit as `object`.
                queue.extend(self.headers(&id, "parent ").into_iter().chain(self.headers(&id, "object ")));
            }
        }
        commits
    }

    fn entry_at(&mut self, commit: &str, path: &Path) -> Option<TreeEntry> {
        path.iter().try_fold(TreeEntry::of_commit(commit), |above, name| self.child(&above, name))
    }

    fn child(&mut self, above: &TreeEntry, name: &OsStr) -> Option<TreeEntry> {
        let tree = if above.mode == COMMIT { self.headers(&above.id, "tree ").pop()? } else { above.id.clone() };
        find_in_tree(&self.object(&tree)?, name, tree.len() / 2)
    }

    /// The ids in a commit's or a tag's headers of that `name`.
    fn headers(&mut self, id: &str, name: &str) -> Vec<String> {
        let object = self.object(id).unwrap_or_default();
        let text = String::from_utf8_lossy(&object);
        text.lines().take_while(|line| !line.is_empty()).filter_map(|line| id_in(line.strip_prefix(name)?)).collect()
    }

    fn object(&mut self, id: &str) -> Option<Rc<[u8]>> {
        if !self.read.contains_key(id) {
            let object = self.ask(id).unwrap_or_else(|_| {
                self.deadline = Instant::now();
                None
            });
            self.read.insert(id.to_owned(), object);
        }
        self.read[id].clone()
    }

    /// After an error, what git writes next cannot be told from the rest of this answer.
    fn ask(&mut self, id: &str) -> Result<Option<Rc<[u8]>>> {
        anyhow::ensure!(Instant::now() < self.deadline);
        self.channel.get_mut().write_all(format!("{id}\n").as_bytes())?;
        let mut header = String::new();
        self.channel.read_line(&mut header)?;
        let [_, kind, size] = header.split_whitespace().collect::<Vec<_>>()[..] else { return Ok(None) };
        let size: usize = size.parse()?;
        anyhow::ensure!(size <= LARGEST_OBJECT);
        let mut contents = vec![0; size + 1];
        self.channel.read_exact(&mut contents)?;
        contents.pop();
        Ok((kind != "blob" && id_of(kind, &contents, id.len()) == id).then(|| contents.into()))
    }
}

impl TreeEntry {
    fn of_commit(id: &str) -> Self {
        Self { mode: COMMIT.to_owned(), id: id.to_owned() }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        let _ = self.git.kill();
        let _ = self.git.wait();
    }
}

fn id_of(kind: &str, contents: &[u8], digits: usize) -> String {
    let mut hash = Context::new(if digits == SHA256_DIGITS { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
    hash.update(format!("{kind} {}\0", contents.len()).as_bytes());
    hash.update(contents);
    hex::encode(hash.finish())
}

/// A tree is a row of `MODE NAME\0ID`.
fn find_in_tree(mut tree: &[u8], name: &OsStr, id_bytes: usize) -> Option<TreeEntry> {
    loop {
        let (label, rest) = tree.split_at(tree.iter().position(|byte| *byte == 0)?);
        let (id, rest) = rest[1..].split_at_checked(id_bytes)?;
        let (mode, its_name) = label.split_at(label.iter().position(|byte| *byte == b' ')?);
        if &its_name[1..] == name.as_bytes() {
            return Some(TreeEntry { mode: String::from_utf8_lossy(mode).into_owned(), id: hex::encode(id) });
        }
        tree = rest;
    }
}
