//! Listing one directory, which a confined command may be changing at the same time.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::{FileStat, Mode, SFlag, fstatat};
use places::Holds;

use super::time::Time;
use places::key_files::is_key_file;

/// Any entry of a directory with a path this long still has a path that the kernel takes.
pub(crate) const LONGEST_PATH: usize = 3500;

/// The last name of each sensitive place in a project.
static PLACES: LazyLock<HashSet<&OsStr>> = LazyLock::new(|| {
    let in_project = places::holding(&[Holds::Code, Holds::Settings]).filter_map(places::in_project);
    in_project.chain(["HEAD", "config.worktree", "config.yml"]).filter_map(|path| Path::new(path).file_name()).collect()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Directory = 1,
    File,
    Link,
    Socket,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub inode: u64,
    pub changed: Time,
}

pub(super) struct Directory {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub first_seen: Time,
    /// Whether any change since the listing must have moved the stamp.
    pub is_settled: bool,
    pub is_readable: bool,
    /// For each notable entry its kind, its name and a zero. One buffer loads far faster than many.
    pub packed: Vec<u8>,
}

impl Stamp {
    /// `None` if no directory is at `path`.
    pub fn of(path: &Path) -> Option<Self> {
        Self::at(AT_FDCWD, path)
    }

    pub fn at(parent: impl AsFd, path: &Path) -> Option<Self> {
        let status = fstatat(parent, path, AtFlags::AT_SYMLINK_NOFOLLOW).ok();
        let status = status.filter(|status| status.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits())?;
        Some(Self { inode: status.st_ino, changed: Time::of_change(&status) })
    }
}

impl Directory {
    /// `None` if no directory is at `path` any more. `earlier` is what was there at the last look.
    pub fn list(path: &Path, now: Time, earlier: Option<&Self>) -> Option<Self> {
        // The stamp comes first, so that a change during the listing shows at the next look.
        let stamp = Stamp::of(path)?;
        let entries = open_directory(path).map_err(io::Error::from).and_then(|directory| read_entries(&directory));
        let may_pass = entries.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::PermissionDenied);
        let mut packed = Vec::new();
        for (name, kind) in entries.iter().flatten() {
            if *kind != Kind::File || is_notable_file(path, name) {
                packed.push(*kind as u8);
                packed.extend(name.as_bytes());
                packed.push(0);
            }
        }
        let is_same = |earlier: &&Self| earlier.stamp.inode == stamp.inode && earlier.is_readable;
        Some(Self {
            path: path.to_owned(),
            stamp,
            first_seen: earlier.filter(is_same).map_or(now, |earlier| earlier.first_seen),
            is_settled: stamp.changed.is_surely_before(now) && !may_pass,
            is_readable: entries.is_ok(),
            packed,
        })
    }

    /// Far quicker than [`Path::parent`], which parses the whole path.
    pub fn parent_and_name(&self) -> (&OsStr, &OsStr) {
        let path = self.path.as_os_str().as_bytes();
        let (parent, name) = path.split_at(path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1));
        (OsStr::from_bytes(parent), OsStr::from_bytes(name))
    }

    pub fn entries(&self) -> impl Iterator<Item = (&OsStr, Kind)> {
        const KINDS: [Kind; 5] = [Kind::Directory, Kind::File, Kind::Link, Kind::Socket, Kind::Other];
        self.packed.split(|byte| *byte == 0).filter_map(|entry| {
            let (number, name) = entry.split_first()?;
            Some((OsStr::from_bytes(name), KINDS.into_iter().find(|kind| *kind as u8 == *number)?))
        })
    }
}

fn is_notable_file(directory: &Path, name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || PLACES.contains(name) || is_key_file(&directory.join(name))
}

/// Fails if any part of `path` is a link.
pub(crate) fn open_directory(path: &Path) -> nix::Result<OwnedFd> {
    if path.as_os_str().len() > LONGEST_PATH {
        return Err(Errno::ENAMETOOLONG);
    }
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    #[cfg(target_os = "linux")]
    {
        use nix::fcntl::{OpenHow, ResolveFlag, openat2};
        openat2(AT_FDCWD, path, OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
    }
    // No command is confined on other systems.
    #[cfg(not(target_os = "linux"))]
    nix::fcntl::open(path, flags | OFlag::O_NOFOLLOW, Mode::empty())
}

/// The regular files in a directory.
pub(crate) fn files_in(directory: &Path) -> Vec<(OsString, FileStat)> {
    let Ok(opened) = open_directory(directory) else { return Vec::new() };
    let files = read_entries(&opened).into_iter().flatten().filter(|(_, kind)| *kind == Kind::File);
    let with_status = |(name, _): (OsString, Kind)| {
        fstatat(&opened, name.as_os_str(), AtFlags::AT_SYMLINK_NOFOLLOW).ok().map(|status| (name, status))
    };
    files.filter_map(with_status).collect()
}

/// Fails too for a directory that can be listed and not entered.
fn read_entries(directory: &OwnedFd) -> io::Result<Vec<(OsString, Kind)>> {
    let mut entries = Vec::new();
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    for entry in Dir::openat(directory, ".", flags, Mode::empty())? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            _ if name == "." || name == ".." => continue,
            Some(Type::Directory) => Kind::Directory,
            Some(Type::File) => Kind::File,
            Some(Type::Symlink) => Kind::Link,
            Some(Type::Socket) => Kind::Socket,
            Some(_) => Kind::Other,
            None => kind_by_status(directory, name),
        };
        entries.push((name.to_owned(), kind));
    }
    Ok(entries)
}

/// Some file systems give no kind in a listing.
fn kind_by_status(directory: &OwnedFd, name: &OsStr) -> Kind {
    let status = fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW);
    match status.map(|status| SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT) {
        Ok(SFlag::S_IFDIR) => Kind::Directory,
        Ok(SFlag::S_IFREG) => Kind::File,
        Ok(SFlag::S_IFLNK) => Kind::Link,
        Ok(SFlag::S_IFSOCK) => Kind::Socket,
        _ => Kind::Other,
    }
}
