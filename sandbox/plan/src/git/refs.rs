//! The commits that a repository's branches and tags point to.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::no_follow::Entry;

/// Reading more would slow each start. Older commits are reached from these anyway.
const MOST_TIPS: usize = 256;
const MOST_PACKED_BYTES: u64 = 64 << 10;
const LOOSE_REF_BYTES: u64 = 512;

/// The ids, in hex, at the first refs of `git_directory`. Local branches come first.
pub fn tips(git_directory: &Path) -> BTreeSet<String> {
    let mut tips = BTreeSet::new();
    let mut paths =
        ["refs/tags", "refs/remotes", "refs/stash", "refs/heads"].map(|name| git_directory.join(name)).to_vec();
    paths.extend(sorted_entries(&git_directory.join("worktrees")).map(|worktree| worktree.join("HEAD")));
    paths.push(git_directory.join("HEAD"));
    for _ in 0..MOST_TIPS {
        let Some(path) = paths.pop() else { break };
        match small_text(&path) {
            Some(text) => tips.extend(id_in(&text)),
            None => paths.extend(sorted_entries(&path)),
        }
    }
    tips.extend(packed(git_directory).iter().take(MOST_TIPS).filter_map(|line| id_in(line)));
    tips
}

/// The commit that is checked out. `own` is the worktree's own git directory, and `shared` has the branches.
pub fn head(own: &Path, shared: &Path) -> Option<String> {
    let head = small_text(&own.join("HEAD"))?;
    let Some(branch) = head.trim().strip_prefix("ref: ") else { return id_in(&head) };
    let in_packed = || packed(shared).into_iter().find(|line| line.split(' ').nth(1) == Some(branch));
    id_in(&small_text(&shared.join(branch)).or_else(in_packed)?)
}

fn packed(git_directory: &Path) -> Vec<String> {
    let Ok(file) = Entry::at(&git_directory.join("packed-refs")).and_then(|entry| entry.open()) else {
        return Vec::new();
    };
    BufReader::new(file.take(MOST_PACKED_BYTES)).lines().map_while(Result::ok).collect()
}

fn sorted_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.collect::<BTreeSet<_>>().into_iter().rev()
}

fn small_text(file: &Path) -> Option<String> {
    let mut text = String::new();
    Entry::at(file).and_then(|entry| entry.open()).ok()?.take(LOOSE_REF_BYTES).read_to_string(&mut text).ok()?;
    Some(text)
}

/// The id with which `line` starts.
pub(super) fn id_in(line: &str) -> Option<String> {
    let word = line.split_whitespace().next()?;
    ([40, 64].contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| word.to_owned())
}
