//! The command's root directory: an empty file system, with the view's mounts in it.

use std::fs::{self, File, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::stat::{Mode, SFlag, mkdirat, mknodat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{chdir, fchdir, getuid, pivot_root, symlinkat};

use super::mounts::{self, Depth};
use super::overlays::Overlays;
use crate::view::{Bind, Layer, Overlay};

/// The directories that every view has, and that the command can write.
pub(in crate::linux) const PRIVATE: [&str; 5] = ["/tmp", "/var/tmp", "/run", "/dev", "/proc"];
const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const LINKS: [(&str, &str); 6] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/var/run", "../run"),
];
/// These parts of `/proc` steer the whole machine, and root can write them without any capability.
const KERNEL_SETTINGS: [&str; 7] =
    ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi", "/proc/scsi"];

pub(super) struct Root {
    directory: OwnedFd,
    /// A mount namespace that still has the machine's files, for the sources of later mounts.
    outside: File,
    inside: File,
    is_entered: bool,
    /// A directory that another mount hides, so that only this descriptor leads there.
    pub hidden: OwnedFd,
    overlays: Overlays,
}

impl Root {
    /// Makes all that does not depend on the view. Until [`Self::enter`], this process still sees the machine's files.
    pub fn new() -> Result<Self> {
        let no_text = None::<&str>;
        mount(no_text, "/", no_text, MsFlags::MS_REC | MsFlags::MS_SLAVE, no_text).context("cannot mount")?;
        let outside = File::open("/proc/self/ns/mnt")?;
        unshare(CloneFlags::CLONE_NEWNS).context("cannot make a mount namespace")?;
        let inside = File::open("/proc/self/ns/mnt")?;
        let directory = mounts::tmpfs("755").context("cannot mount")?;
        // A process's root stays where it was, so this hides no source.
        mounts::attach(&directory, &mounts::open("/".as_ref())?).context("cannot mount")?;
        let hidden = mounts::tmpfs("700")?;
        let root = Self { directory, outside, inside, is_entered: false, hidden, overlays: Overlays::default() };

        root.attach(&root.hidden, "/tmp".as_ref())?;
        for (target, mode) in [("/tmp", "1777"), ("/var/tmp", "1777"), ("/run", "755"), ("/dev", "755")] {
            root.attach(&mounts::tmpfs(mode)?, target.as_ref())?;
        }
        root.create(format!("/run/user/{}", getuid()).as_ref(), SFlag::S_IFDIR)?;
        root.mount_devices().context("cannot mount /dev")?;
        root.mount_proc().context("cannot mount /proc")?;
        Ok(root)
    }

    fn mount_devices(&self) -> Result<()> {
        self.attach(&mounts::tmpfs("1777")?, "/dev/shm".as_ref())?;
        self.attach(&mounts::create(c"devpts", &[(c"ptmxmode", "666"), (c"mode", "620")])?, "/dev/pts".as_ref())?;
        for device in DEVICES {
            // A device on a read-only mount can be written, but its mode cannot be changed.
            self.bind(&Bind::read_only(device, device))?;
        }
        LINKS.iter().try_for_each(|(target, leads_to)| self.link(target.as_ref(), leads_to.as_ref()))
    }

    fn mount_proc(&self) -> Result<()> {
        self.attach(&mounts::create(c"proc", &[])?, "/proc".as_ref())?;
        for path in KERNEL_SETTINGS {
            if let Ok(part) = self.open(path.as_ref()) {
                mounts::attach(&mounts::copy(&part, Depth::One, false)?, &part)?;
            }
        }
        Ok(())
    }

    /// Leaves the machine's files behind.
    pub fn enter(&mut self) -> Result<()> {
        self.overlays.detach_wholes()?;
        mounts::make_read_only(&self.directory)?;
        fchdir(&self.directory)?;
        pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        chdir("/")?;
        self.is_entered = true;
        Ok(())
    }

    /// The descriptors of the mount namespace and of the root directory.
    pub fn descriptors(&self) -> Result<[OwnedFd; 2]> {
        Ok([self.inside.as_fd().try_clone_to_owned()?, self.directory.try_clone()?])
    }

    /// A handle to a path inside.
    pub fn open(&self, target: &Path) -> nix::Result<OwnedFd> {
        mounts::open_at(&self.directory, &Path::new(".").join(target.strip_prefix("/").unwrap_or(target)))
    }

    /// A handle to a path outside.
    pub fn open_outside(&self, source: &Path) -> nix::Result<OwnedFd> {
        self.with_outside(|| mounts::open(source))?
    }

    /// A mount of the bind's source that is attached nowhere yet.
    pub fn copy_source(&self, bind: &Bind) -> nix::Result<OwnedFd> {
        self.with_outside(|| mounts::copy(&mounts::open(&bind.source)?, Depth::WithThoseBelow, bind.is_writable))?
    }

    pub fn bind(&self, bind: &Bind) -> Result<()> {
        self.attach(&self.copy_source(bind)?, &bind.target)
    }

    pub fn tmpfs(&self, target: &Path) -> Result<()> {
        self.attach(&mounts::tmpfs("700")?, target)
    }

    pub fn link(&self, target: &Path, leads_to: &Path) -> Result<()> {
        let (parent, name) = target.parent().zip(target.file_name()).context("the root cannot be a link")?;
        match symlinkat(leads_to, self.create(parent, SFlag::S_IFDIR)?, name) {
            Err(Errno::EEXIST) => Ok(()),
            made => Ok(made?),
        }
    }

    /// Returns why the kernel refused the overlay, if it did.
    pub fn overlay(&mut self, overlay: &Overlay) -> Result<Option<Errno>> {
        match self.overlays.part(overlay, &self.hidden) {
            Ok(part) => self.attach(&part, &overlay.target).map(|()| None),
            Err(refusal) => self.bind(&Bind::read_only(&overlay.target, &overlay.target)).map(|()| Some(refusal)),
        }
    }

    pub fn layer(&self, layer: &Layer) -> Result<()> {
        let Ok(below) = self.open(&layer.target) else { return Ok(()) };
        let above = self.open(&layer.source)?;
        if fstatvfs(&below).is_ok_and(|status| !status.flags().contains(FsFlags::ST_RDONLY)) {
            for entry in fs::read_dir(mounts::path_of(&above))? {
                let name = entry?.file_name();
                // What is there already stays, such as the link of an earlier run.
                let _ = symlinkat(&layer.source.join(&name), &below, name.as_os_str());
            }
            return Ok(());
        }
        let layers = format!("{}:{}", mounts::path_of(&above), mounts::path_of(&below));
        // An overlay with no upper directory is read-only.
        let Ok(merged) = mounts::create(c"overlay", &[(c"lowerdir", &layers), (c"userxattr", "")]) else {
            return Ok(());
        };
        Ok(mounts::attach(&merged, &below)?)
    }

    /// The kernel gives an overlay's work directory the mode 0, which would make the owner's `rm -r` fail.
    pub fn open_work_directories(&self) -> nix::Result<()> {
        self.with_outside(|| {
            for directory in &self.overlays.work_directories {
                let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
            }
        })
    }

    fn with_outside<T>(&self, work: impl FnOnce() -> T) -> nix::Result<T> {
        if !self.is_entered {
            return Ok(work());
        }
        setns(&self.outside, CloneFlags::CLONE_NEWNS)?;
        let outcome = work();
        setns(&self.inside, CloneFlags::CLONE_NEWNS)?;
        Ok(outcome)
    }

    fn attach(&self, mount: &OwnedFd, target: &Path) -> Result<()> {
        let is_directory = mounts::kind_of(mount)? == SFlag::S_IFDIR;
        let target = self.create(target, if is_directory { SFlag::S_IFDIR } else { SFlag::S_IFREG })?;
        Ok(mounts::attach(mount, &target)?)
    }

    /// A handle to `target`, which is made as an empty file or directory if it is missing.
    fn create(&self, target: &Path, kind: SFlag) -> nix::Result<OwnedFd> {
        let (parent, name) = match (self.open(target), target.parent().zip(target.file_name())) {
            (Err(Errno::ENOENT), Some(parts)) => parts,
            (opened, _) => return opened,
        };
        let parent = self.create(parent, SFlag::S_IFDIR)?;
        let made = match kind {
            SFlag::S_IFDIR => mkdirat(&parent, name, Mode::S_IRWXU),
            _ => mknodat(&parent, name, kind, Mode::S_IRUSR | Mode::S_IWUSR, 0),
        };
        match made {
            // Another run of the same project may have been quicker.
            Ok(()) | Err(Errno::EEXIST) => mounts::open_at(&parent, name.as_ref()),
            Err(error) => Err(error),
        }
    }
}
