//! Reading and changing a file in a directory that a confined command can write, perhaps at this very moment.
//!
//! No link is followed, at the end of the path or on the way, and nothing waits for a named pipe.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, SFlag, fchmodat, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

const ALWAYS: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);
/// The name under which an entry is made, before it takes its place in one step.
const NEW: &str = ".new-by-mcp-warden";

/// A name in a directory that is held open. Nothing need have that name.
pub struct Entry {
    directory: OwnedFd,
    path: PathBuf,
    name: OsString,
}

impl Entry {
    /// `path` is absolute.
    pub fn at(path: &Path) -> io::Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
        Ok(Self { directory: open_directory(parent)?, path: path.to_owned(), name: name.to_owned() })
    }

    /// Another name in the same directory.
    pub fn beside(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let name = name.as_ref().to_owned();
        Ok(Self { directory: self.directory.try_clone()?, path: self.path.with_file_name(&name), name })
    }

    /// The same name with `ending` added.
    pub fn with_ending(&self, ending: &str) -> io::Result<Self> {
        self.beside([&self.name, OsStr::new(ending)].into_iter().collect::<OsString>())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_free(&self) -> bool {
        fstatat(&self.directory, &*self.name, AtFlags::AT_SYMLINK_NOFOLLOW).is_err_and(|why| why == nix::Error::ENOENT)
    }

    pub fn status(&self) -> Option<FileStat> {
        fstatat(&self.directory, &*self.name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()
    }

    pub fn is(&self, kind: SFlag) -> bool {
        self.status().is_some_and(|status| SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT == kind)
    }

    /// Opens a regular file to read.
    pub fn open(&self) -> io::Result<File> {
        self.open_file(OFlag::O_RDONLY)
    }

    /// Fails for a file of more than `most` bytes.
    pub fn read(&self, most: u64) -> io::Result<Vec<u8>> {
        let mut contents = Vec::new();
        self.open()?.take(most + 1).read_to_end(&mut contents)?;
        if contents.len() as u64 > most { Err(ErrorKind::FileTooLarge.into()) } else { Ok(contents) }
    }

    /// Keeps the file's inode, and so every mount that lies over it.
    pub fn overwrite(&self, contents: &[u8]) -> io::Result<()> {
        let mut file = self.open_file(OFlag::O_WRONLY)?;
        file.write_all(contents)?;
        file.set_len(contents.len() as u64)
    }

    /// Fails if the name is taken.
    pub fn create(&self, contents: &[u8], mode: u32) -> io::Result<()> {
        let mut file = self.open_file(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
        let written =
            file.write_all(contents).and_then(|()| file.set_permissions(Permissions::from_mode(mode & 0o777)));
        written.inspect_err(|_| drop(self.remove()))
    }

    pub fn create_link(&self, leads_to: &Path) -> io::Result<()> {
        Ok(symlinkat(leads_to, &self.directory, &*self.name)?)
    }

    pub fn rename(&self, to: &Self) -> io::Result<()> {
        Ok(renameat(&self.directory, &*self.name, &to.directory, &*to.name)?)
    }

    pub fn remove(&self) -> io::Result<()> {
        Ok(unlinkat(&self.directory, &*self.name, UnlinkatFlags::NoRemoveDir)?)
    }

    /// Gives the owner back the rights to list, search and change the entry's directory.
    pub fn open_up_directory(&self) -> io::Result<()> {
        let mode = File::from(self.directory.try_clone()?).metadata()?.permissions().mode();
        if mode & 0o700 == 0o700 { Ok(()) } else { Self::at(&self.path.with_file_name(""))?.set_mode(mode | 0o700) }
    }

    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        let mode = Mode::from_bits_truncate(mode as nix::sys::stat::mode_t);
        Ok(fchmodat(&self.directory, &*self.name, mode, FchmodatFlags::NoFollowSymlink)?)
    }

    fn open_file(&self, flags: OFlag) -> io::Result<File> {
        let file = File::from(openat(&self.directory, &*self.name, flags | ALWAYS, Mode::S_IRUSR | Mode::S_IWUSR)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }
}

/// These take the place of whatever a command has left in the way, so they are for directories of our own making.
impl Entry {
    /// `path` lies below `top`, which no command can replace. The directories between the two are made if they are missing.
    pub fn make_way(top: &Path, path: &Path) -> io::Result<Self> {
        let mut entry: Option<Self> = None;
        for part in path.strip_prefix(top).map_err(io::Error::other)?.components() {
            let Component::Normal(name) = part else { return Err(io::Error::other("it leads out of its directory")) };
            let (directory, path) = match entry {
                Some(above) => (above.make_directory()?, above.path.join(name)),
                None => (File::open(top)?.into(), top.join(name)),
            };
            entry = Some(Self { directory, path, name: name.to_owned() });
        }
        entry.ok_or(ErrorKind::InvalidInput.into())
    }

    pub fn make_directory(&self) -> io::Result<OwnedFd> {
        if !self.is(SFlag::S_IFDIR) {
            self.clear()?;
            match mkdirat(&self.directory, &*self.name, Mode::S_IRWXU) {
                Err(Errno::EEXIST) => {}
                made => made?,
            }
        } else if self.status().is_some_and(|status| status.st_mode & 0o700 != 0o700) {
            self.set_mode(0o700)?;
        }
        Ok(openat(&self.directory, &*self.name, OFlag::O_DIRECTORY | ALWAYS, Mode::empty())?)
    }

    /// A file that is there stays, since replacing it would take away another run's mount on it.
    pub fn make_file(&self) -> io::Result<()> {
        if self.is(SFlag::S_IFREG) { Ok(()) } else { self.replace(io::empty(), 0o600, None) }
    }

    pub fn make_link(&self, leads_to: &Path) -> io::Result<()> {
        if readlinkat(&self.directory, &*self.name).is_ok_and(|now| now == leads_to) {
            return Ok(());
        }
        self.replace_by(|new| new.create_link(leads_to))
    }

    /// Puts a new file in the entry's place, in one step.
    pub fn replace(&self, mut contents: impl Read, mode: u32, modified: Option<SystemTime>) -> io::Result<()> {
        self.replace_by(|new| {
            let mut file = new.open_file(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL)?;
            io::copy(&mut contents, &mut file)?;
            file.set_permissions(Permissions::from_mode(mode & 0o777))?;
            modified.map_or(Ok(()), |time| file.set_modified(time))
        })
    }

    /// A directory is only moved aside, since it can be of any size and depth.
    pub fn clear(&self) -> io::Result<()> {
        match self.status() {
            None => Ok(()),
            Some(status) if self.is(SFlag::S_IFDIR) => {
                self.rename(&self.beside(format!("moved-by-mcp-warden-{}", status.st_ino))?)
            }
            Some(_) => self.remove(),
        }
    }

    fn replace_by(&self, create: impl FnOnce(&Self) -> io::Result<()>) -> io::Result<()> {
        let new = self.beside(NEW)?;
        new.clear()?;
        let replaced = create(&new).and_then(|()| {
            if self.is(SFlag::S_IFDIR) {
                self.clear()?;
            }
            new.rename(self)
        });
        replaced.inspect_err(|_| drop(new.remove()))
    }
}

#[cfg(target_os = "linux")]
fn open_directory(path: &Path) -> nix::Result<OwnedFd> {
    use nix::fcntl::{OpenHow, ResolveFlag, openat2};
    let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC);
    openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))
}

#[cfg(not(target_os = "linux"))]
fn open_directory(path: &Path) -> nix::Result<OwnedFd> {
    let flags = OFlag::O_DIRECTORY | ALWAYS;
    let root = openat(AT_FDCWD, "/", flags, Mode::empty())?;
    path.iter().try_fold(root, |above, name| openat(&above, name, flags, Mode::empty()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::testing::TestHome;

    #[test]
    fn no_link_is_followed_and_nothing_stays_in_the_way() {
        let root = TestHome::new();
        root.write("owner/file", "the owner's");
        root.write("top/directory/work", "");
        symlink(root.path("owner"), root.path("top/linked")).unwrap();
        for name in ["link", NEW] {
            symlink(root.path("owner/file"), root.path("top").join(name)).unwrap();
        }
        nix::unistd::mkfifo(&root.path("top/fifo"), Mode::S_IRWXU).unwrap();
        for path in ["top/link", "top/linked/file", "top/directory", "top/fifo", "top/link/below"] {
            let entry = Entry::make_way(&root.path("top"), &root.path(path)).unwrap();
            assert!(entry.read(99).is_err(), "{path}");
            entry.replace(&b"new"[..], 0o600, None).unwrap();
            assert_eq!(entry.read(99).unwrap(), b"new", "{path}");
        }
        assert_eq!(std::fs::read(root.path("owner/file")).unwrap(), b"the owner's");
        assert!(Entry::make_way(&root.path("top"), &root.path("top/../owner/file")).is_err());
    }
}
