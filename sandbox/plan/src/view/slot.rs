//! Where a run's overlays keep their changes. Two overlays must never share a directory, so runs that overlap each take
//! a slot of their own. A run takes the lowest free slot, and so finds what the run before it left.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sandbox::view::Overlay;

use crate::no_follow::Entry;
use crate::project_directory::name_for;

/// The slot is free again once this value is dropped, or its process has ended.
pub struct Slot {
    directory: PathBuf,
    _lock: File,
}

impl Slot {
    pub fn take(slots: &Path) -> Result<Self> {
        let mut number = 0;
        loop {
            let directory = slots.join(number.to_string());
            create(&directory)?;
            let lock = File::create(directory.join("lock"))?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { directory, _lock: lock }),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
    }

    /// The overlays of the `directories`. The upper directory mirrors the machine's paths, so the changes to a directory are
    /// found whether it has an overlay of its own or is a part of the home's.
    pub fn overlays(&self, directories: &[&Path], real_home: &Path) -> Result<Vec<Overlay>> {
        // The kernel takes no lower directory that has another mount below it.
        let is_shared = !directories.is_empty() && !has_mount_below(real_home);
        let mut overlays: Vec<Overlay> = Vec::new();
        for target in directories {
            let lower = if is_shared && target.starts_with(real_home) { real_home } else { target };
            let upper = self.directory.join("upper").join(lower.strip_prefix("/")?);
            let work = self.directory.join("work").join(name_for(lower));
            if !overlays.iter().any(|earlier| earlier.lower == lower) {
                Entry::make_way(&self.directory, &upper)?.make_directory()?;
                create(&work)?;
            }
            overlays.push(Overlay { lower: lower.to_owned(), upper, work, target: target.to_path_buf() });
        }
        Ok(overlays)
    }
}

fn has_mount_below(directory: &Path) -> bool {
    let escape = |path: String, sign: char| path.replace(sign, &format!("\\{:03o}", sign as u32));
    let start = ['\\', ' ', '\t', '\n'].into_iter().fold(format!("{}/", directory.display()), escape);
    let Ok(mounts) = std::fs::read("/proc/self/mountinfo") else { return true };
    String::from_utf8_lossy(&mounts).lines().filter_map(|line| line.split(' ').nth(4)).any(|at| at.starts_with(&start))
}

fn create(directory: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}
