//! Making overlays. Each file system is made once, in a hidden place, and only the parts of it that a view names stay.

use std::collections::HashMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::mount::{MntFlags, umount2};
use nix::sys::stat::{Mode, SFlag, mkdirat};

use super::mounts::{self, Depth};
use crate::view::Overlay;

#[derive(Default)]
pub(super) struct Overlays {
    /// The file systems, by their upper directories.
    wholes: HashMap<PathBuf, nix::Result<OwnedFd>>,
    /// The directories in which they keep their work.
    pub work_directories: Vec<PathBuf>,
}

impl Overlays {
    /// A mount of the overlay's target that is attached nowhere yet.
    pub fn part(&mut self, overlay: &Overlay, hidden: &OwnedFd) -> nix::Result<OwnedFd> {
        if !self.wholes.contains_key(&overlay.upper) {
            let whole = make_whole(overlay, hidden, self.wholes.len());
            self.wholes.insert(overlay.upper.clone(), whole);
            self.work_directories.push(overlay.work.join("work"));
        }
        let whole = self.wholes[&overlay.upper].as_ref().map_err(|refusal| *refusal)?;
        let below = overlay.target.strip_prefix(&overlay.lower).map_err(|_| Errno::EINVAL)?;
        let part = mounts::open_at(whole, &Path::new(".").join(below))?;
        if mounts::kind_of(&part)? != SFlag::S_IFDIR {
            return Err(Errno::ENOTDIR);
        }
        mounts::copy(&part, Depth::One, true)
    }

    /// Afterwards nothing leads to the rest of a lower directory.
    pub fn detach_wholes(&mut self) -> nix::Result<()> {
        let mut wholes = self.wholes.drain().filter_map(|(_, whole)| whole.ok());
        wholes.try_for_each(|whole| umount2(mounts::path_of(&whole).as_str(), MntFlags::MNT_DETACH))
    }
}

fn make_whole(overlay: &Overlay, hidden: &OwnedFd, number: usize) -> nix::Result<OwnedFd> {
    let in_hidden = |purpose: &str| {
        let name = PathBuf::from(format!("{purpose}-{number}"));
        mkdirat(hidden, &name, Mode::S_IRWXU).and_then(|()| mounts::open_at(hidden, &name))
    };
    let lower = mounts::open(&overlay.lower)?;
    let whole = create(&lower, &mounts::open(&overlay.upper)?, &mounts::open(&overlay.work)?)
        .or_else(|_| create(&lower, &in_hidden("upper")?, &in_hidden("work")?))?;
    // Most kernels copy a part only from a mount that is attached.
    mounts::attach(&whole, &in_hidden("overlay")?)?;
    Ok(whole)
}

fn create(lower: &OwnedFd, upper: &OwnedFd, work: &OwnedFd) -> nix::Result<OwnedFd> {
    let [lower, upper, work] = [lower, upper, work].map(mounts::path_of);
    // A volatile overlay leaves a mark there, and refuses to start again while the mark exists.
    let _ = fs::remove_dir_all(format!("{work}/work/incompat"));
    let options = [
        (c"lowerdir", &*lower),
        (c"upperdir", &upper),
        (c"workdir", &work),
        (c"userxattr", ""),
        // Without it, the end of each run would write the whole file system's changes to the disk.
        (c"volatile", ""),
        // With an index, the kernel refuses an upper directory while it still clears up after the last run.
        (c"index", "off"),
    ];
    mounts::create(c"overlay", &options)
}
