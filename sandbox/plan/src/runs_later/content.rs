//! What is at a guarded path, in a form that can be compared and put back.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::git::objects::{EXECUTABLE, FILE, LINK};
use crate::no_follow::Entry;
use crate::project_directory::sha256;

pub const LARGEST_FILE: u64 = 1 << 20;
/// Claude Code's state can grow to many megabytes.
const LARGEST_JSON: u64 = 64 << 20;

#[derive(Clone, PartialEq)]
pub enum Content {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    /// A large file, a directory or anything else that is not read. Any change alters this text.
    Stamp(String),
}

impl Content {
    /// `None` if nothing is there.
    pub fn at(path: &Path) -> Option<Self> {
        let status = path.symlink_metadata().ok()?;
        if status.is_symlink() {
            return path.read_link().ok().map(Self::Link);
        }
        let most = if path.extension().is_some_and(|ending| ending == "json") { LARGEST_JSON } else { LARGEST_FILE };
        match (status.is_file() && status.len() <= most).then(|| Entry::at(path)?.read(most)) {
            Some(Ok(bytes)) => Some(Self::File { bytes, mode: status.mode() }),
            _ => Some(Self::Stamp(stamp(&status))),
        }
    }

    /// One stamp for `path` and all that is below it. `None` if that is nothing but directories.
    pub fn stamp_of_tree(path: &Path) -> Option<Self> {
        let stamps: Vec<String> = files_below(path)
            .iter()
            .filter_map(|file| Some(format!("{} {}", file.display(), stamp(&file.symlink_metadata().ok()?))))
            .collect();
        (!stamps.is_empty()).then(|| Self::Stamp(sha256(stamps.join("\n").as_bytes())))
    }

    /// The mode and the contents that git would record.
    pub fn as_in_git(&self) -> Option<(&'static str, &[u8])> {
        match self {
            Self::File { bytes, mode } => Some((if mode & 0o100 == 0 { FILE } else { EXECUTABLE }, bytes)),
            Self::Link(leads_to) => Some((LINK, leads_to.as_os_str().as_bytes())),
            Self::Stamp(_) => None,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::File { bytes, .. } = self { Some(bytes) } else { None }
    }

    pub fn digest(&self) -> String {
        match (self, self.as_in_git()) {
            (Self::Stamp(stamp), _) => stamp.clone(),
            (_, in_git) => in_git.map(|(mode, bytes)| format!("{mode} {}", sha256(bytes))).unwrap_or_default(),
        }
    }

    /// Fails if the `entry`'s name is taken.
    pub fn create_at(&self, entry: &Entry) -> io::Result<()> {
        match self {
            Self::File { bytes, mode } => entry.create(bytes, *mode),
            Self::Link(leads_to) => entry.create_link(leads_to),
            Self::Stamp(_) => Err(io::Error::other("it is too large, or no regular file")),
        }
    }
}

/// No ordinary user can set a change time back.
fn stamp(status: &std::fs::Metadata) -> String {
    format!("{} {} {}.{}", status.ino(), status.len(), status.ctime(), status.ctime_nsec())
}

/// All but the directories at and below `top`, sorted. No link is followed.
pub fn files_below(top: &Path) -> Vec<PathBuf> {
    let (mut files, mut paths) = (Vec::new(), vec![top.to_owned()]);
    while let Some(path) = paths.pop() {
        match path.symlink_metadata() {
            Ok(status) if status.is_dir() => paths.extend(entries_of(&path)),
            Ok(_) => files.push(path),
            Err(_) => {}
        }
    }
    files.sort();
    files
}

/// Sorted, and none if `directory` cannot be listed.
pub fn entries_of(directory: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> = directory.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect();
    entries.sort();
    entries
}
