//! Changing an entry of a directory that confined commands write. One may have left anything there, and may be at work
//! there now. So each step starts at a descriptor, and none follows a link.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{FchmodatFlags, FileStat, Mode, SFlag, fchmodat, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

const LARGEST_FILE: u64 = 64 << 20;
/// The name under which an entry is made, before it takes its place in one step.
const NEW: &str = ".new-by-mcp-warden";
const NO_LINK: OFlag = OFlag::O_NOFOLLOW.union(OFlag::O_CLOEXEC);

pub struct Entry {
    directory: OwnedFd,
    name: OsString,
}

impl Entry {
    /// `path` lies below `top`, which no command can replace. The directories between the two are made if they are missing.
    pub fn open(top: &Path, path: &Path) -> Result<Self> {
        let mut entry: Option<Self> = None;
        for part in path.strip_prefix(top)?.components() {
            let Component::Normal(name) = part else { bail!("it leads out of its directory") };
            let directory = match entry {
                Some(above) => above.make_directory()?,
                None => File::open(top)?.into(),
            };
            entry = Some(Self { directory, name: name.to_owned() });
        }
        entry.context("it has no name")
    }

    pub fn status(&self) -> Option<FileStat> {
        fstatat(&self.directory, self.name(), AtFlags::AT_SYMLINK_NOFOLLOW).ok()
    }

    pub fn is(&self, kind: SFlag) -> bool {
        self.status().is_some_and(|status| SFlag::from_bits_truncate(status.st_mode) & SFlag::S_IFMT == kind)
    }

    pub fn make_directory(&self) -> Result<OwnedFd> {
        if !self.is(SFlag::S_IFDIR) {
            self.clear()?;
            match mkdirat(&self.directory, self.name(), Mode::S_IRWXU) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(error) => return Err(error.into()),
            }
        } else if self.status().is_some_and(|status| !Mode::from_bits_truncate(status.st_mode).contains(Mode::S_IRWXU))
        {
            fchmodat(&self.directory, self.name(), Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)?;
        }
        Ok(openat(&self.directory, self.name(), OFlag::O_DIRECTORY | NO_LINK, Mode::empty())?)
    }

    /// A file that is there stays, since replacing it would take away another run's mount on it.
    pub fn make_file(&self) -> Result<()> {
        if self.is(SFlag::S_IFREG) { Ok(()) } else { self.write(b"", false, None) }
    }

    pub fn make_link(&self, leads_to: &Path) -> Result<()> {
        if readlinkat(&self.directory, self.name()).is_ok_and(|now| now == leads_to) {
            return Ok(());
        }
        self.replace(|| Ok(symlinkat(leads_to, &self.directory, NEW)?))
    }

    pub fn write(&self, contents: &[u8], is_program: bool, modified: Option<SystemTime>) -> Result<()> {
        let mode = if is_program { Mode::S_IRWXU } else { Mode::S_IRUSR | Mode::S_IWUSR };
        self.replace(|| {
            let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | NO_LINK;
            let mut file = File::from(openat(&self.directory, NEW, flags, mode)?);
            file.write_all(contents)?;
            Ok(modified.map_or(Ok(()), |time| file.set_modified(time))?)
        })
    }

    /// `None` for all but a regular file of a sensible size that can be read.
    pub fn read(&self) -> Option<Vec<u8>> {
        let file = File::from(openat(&self.directory, self.name(), OFlag::O_NONBLOCK | NO_LINK, Mode::empty()).ok()?);
        file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() <= LARGEST_FILE)?;
        let mut contents = Vec::new();
        file.take(LARGEST_FILE).read_to_end(&mut contents).ok()?;
        Some(contents)
    }

    /// A directory is only moved aside, since it can be of any size and depth.
    pub fn clear(&self) -> Result<()> {
        match self.status() {
            None => {}
            Some(status) if self.is(SFlag::S_IFDIR) => {
                let aside = format!("moved-by-mcp-warden-{}", status.st_ino);
                renameat(&self.directory, self.name(), &self.directory, aside.as_str())?;
            }
            Some(_) => unlinkat(&self.directory, self.name(), UnlinkatFlags::NoRemoveDir)?,
        }
        Ok(())
    }

    fn replace(&self, make_new: impl FnOnce() -> Result<()>) -> Result<()> {
        Self { directory: self.directory.try_clone()?, name: NEW.into() }.clear()?;
        make_new()?;
        if self.is(SFlag::S_IFDIR) {
            self.clear()?;
        }
        Ok(renameat(&self.directory, NEW, &self.directory, self.name())?)
    }

    fn name(&self) -> &OsStr {
        &self.name
    }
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
            let entry = Entry::open(&root.path("top"), &root.path(path)).unwrap();
            assert_eq!(entry.read(), None, "{path}");
            entry.write(b"new", false, None).unwrap();
            assert_eq!(entry.read().unwrap(), b"new", "{path}");
        }
        assert_eq!(std::fs::read(root.path("owner/file")).unwrap(), b"the owner's");
        assert!(Entry::open(&root.path("top"), &root.path("top/../owner/file")).is_err());
    }
}
