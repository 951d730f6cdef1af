//! Where a run's overlays keep their changes. Two overlays must never share a directory, so runs that overlap each take
//! a slot of their own. A run takes the lowest free slot, and so finds what the run before it left.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sandbox::view::Overlay;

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

    pub fn overlay(&self, real: &Path) -> Result<Overlay> {
        let own = self.directory.join(name_for(real));
        let (upper, work) = (own.join("upper"), own.join("work"));
        create(&upper)?;
        create(&work)?;
        Ok(Overlay { lower: real.to_owned(), upper, work, target: real.to_owned(), is_needed: true })
    }
}

fn create(directory: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}
