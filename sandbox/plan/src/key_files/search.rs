//! Which files of the trees are read for keys.
//!
//! A file that is rewritten in place changes no directory, so each start looks at the change time of every file.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

use nix::sys::stat::lstat;

use super::memory::Candidate;
use crate::index::{Index, Kind, LISTINGS_PER_THREAD, Time, files_in};
use crate::parallel;
use places::key_files::is_key_file;

/// Other people's packages, with their test keys. The owner keeps no key there, and a covered file cannot be moved there.
const PACKAGES: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
/// The files in a git directory that may hold a key.
const IN_GIT: [&str; 4] = ["config", "config.worktree", "config.yml", "credentials"];

/// The regular files and the links that are named as files of keys.
pub(super) fn named(index: &Index) -> (Vec<PathBuf>, Vec<PathBuf>) {
    let (mut files, mut links) = (Vec::new(), Vec::new());
    for (directory, name, kind) in index.entries().filter(|(.., kind)| matches!(kind, Kind::File | Kind::Link)) {
        if !is_skipped(index, directory) && is_key_file(&directory.join(name)) {
            if kind == Kind::File { &mut files } else { &mut links }.push(directory.join(name));
        }
    }
    let of_git =
        index.entries().filter(|(_, name, kind)| *kind == Kind::File && IN_GIT.iter().any(|known| name == known));
    let is_ref = |directory: &Path| directory.iter().any(|part| part == "refs");
    let of_git = of_git.filter(|(directory, ..)| is_in_git(directory) && !is_ref(directory));
    files.extend(of_git.map(|(directory, name, _)| directory.join(name)));
    (files, links)
}

pub(super) fn has_changed(path: &Path, since: Time) -> bool {
    lstat(path).is_ok_and(|status| !Time::of_change(&status).is_surely_before(since))
}

/// The files that were created, moved or changed at `since` or later.
pub(super) fn changed_files(index: &Index, since: Time) -> Vec<Candidate> {
    let directories: Vec<_> = index.times().filter(|(directory, ..)| !is_skipped(index, directory)).collect();
    let look_at = |(directory, _, first_seen): &(&Path, Time, Time)| {
        // The files of a directory that was moved here keep their own times.
        changed_in(directory, if *first_seen > since { Time::default() } else { since })
    };
    parallel::map(&directories, LISTINGS_PER_THREAD, look_at).into_iter().flatten().map(Candidate::from).collect()
}

pub(super) fn changed_in(directory: &Path, since: Time) -> Vec<PathBuf> {
    let changed =
        files_in(directory).into_iter().filter(|(_, status)| !Time::of_change(status).is_surely_before(since));
    changed.map(|(name, _)| directory.join(name)).collect()
}

/// The further names that `files` have in the trees. A command could make one before a file gets its first key.
pub(super) fn hard_links<'a>(index: &Index, files: impl Iterator<Item = &'a Candidate>) -> Vec<Candidate> {
    let mut by_inode = BTreeMap::new();
    for (file, status) in files.filter_map(|file| Some((file, lstat(&file.path).ok()?))) {
        let (_, _, paths) =
            by_inode.entry((status.st_dev, status.st_ino)).or_insert((file, status.st_nlink, BTreeSet::new()));
        paths.insert(&file.path);
    }
    by_inode.retain(|_, (_, links, paths)| usize::try_from(*links).is_ok_and(|links| links > paths.len()));
    if by_inode.is_empty() {
        return Vec::new();
    }
    let mut links = Vec::new();
    for directory in index.directories() {
        for (name, status) in files_in(directory) {
            if let Some((file, ..)) = by_inode.get(&(status.st_dev, status.st_ino)) {
                links.push(Candidate { path: directory.join(name), known_as: file.known_as.clone() });
            }
        }
    }
    links
}

/// The sockets that a program outside listens on. One that a program has left behind stays, so that it can be removed.
pub(super) fn live_sockets(index: &Index) -> BTreeSet<PathBuf> {
    // This sends nothing, and the listener does not notice it.
    let is_live = |socket: &PathBuf| match UnixDatagram::unbound().and_then(|probe| probe.connect(socket)) {
        Err(error) => error.kind() != std::io::ErrorKind::ConnectionRefused,
        Ok(()) => true,
    };
    let sockets = index.entries().filter(|(.., kind)| *kind == Kind::Socket);
    sockets.map(|(directory, name, _)| directory.join(name)).filter(is_live).collect()
}

/// Only names count, and only those below the tree's top. The command could plant any marker file.
pub(super) fn is_skipped(index: &Index, directory: &Path) -> bool {
    let path = directory.as_os_str().as_encoded_bytes();
    let tree = index.trees().iter().find(|tree| sandbox::writable::is_within(directory, tree));
    let below = &path[tree.map_or(0, |tree| tree.as_os_str().len())..];
    let is_among_packages = |part: &[u8]| PACKAGES.iter().any(|name| part == name.as_bytes());
    below.split(|byte| *byte == b'/').any(is_among_packages) || is_in_git(directory)
}

pub(super) fn is_in_git(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/').any(|part| part == b".git")
}
