//! Reading and changing a file in a directory that a confined command can write, perhaps at this very moment.
//!
//! No link is followed, at the end of the path or on the way, and nothing waits for a named pipe.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstatat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

const ALWAYS: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);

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
