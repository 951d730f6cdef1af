//! Files that change together with a control record: the seals, and the preset or the pins that a seal covers.
//!
//! The new files wait in `state/staged/` until the log has their record, and are then renamed into place. So a change
//! holds from its record on or not at all, wherever its command is killed. Whoever takes the lock next finishes the
//! renaming, or deletes what never got a record.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::audit::Log;
use crate::files;
use crate::home::Home;

const DIRECTORY: &str = "staged";
const LOCK: &str = "seals";
const LOCK_TIME_LIMIT: Duration = Duration::from_secs(5);

pub struct NewFile {
    /// Relative to `state/`.
    pub(crate) path: String,
    pub(crate) text: String,
}

/// While this is held, the seals, the published presets and the pins are those that the log's records name.
pub struct ReadGuard {
    pub(crate) home: Home,
    _lock: File,
}

impl ReadGuard {
    pub fn acquire(home: &Home) -> Result<Self> {
        let lock = home.share_lock_within(LOCK, LOCK_TIME_LIMIT)?;
        recover(home)?;
        Ok(Self { home: home.clone(), _lock: lock })
    }
}

/// Keeps readers and other writers out. Dropping this renames into place each staged file whose record is in the log.
pub(crate) struct WriteGuard {
    home: Home,
    _lock: File,
}

impl WriteGuard {
    pub fn acquire(home: &Home) -> Result<Self> {
        let lock = home.lock_within(LOCK, LOCK_TIME_LIMIT)?;
        recover(home)?;
        Ok(Self { home: home.clone(), _lock: lock })
    }

    /// `change_id` is the id of the seal change that the record will carry.
    pub fn stage(&self, change_id: &str, file: &NewFile) -> Result<()> {
        let directory = self.home.state(DIRECTORY);
        files::private_directory(&directory)?;
        files::private_directory(self.home.state(&file.path).parent().unwrap_or(&directory))?;
        let name = format!("{change_id} {}", utf8_percent_encode(&file.path, NON_ALPHANUMERIC));
        files::replace(&directory.join(name), file.text.as_bytes())
    }
}

impl Drop for WriteGuard {
    /// If this fails, the next guard tries again and reports the cause.
    fn drop(&mut self) {
        let _ = recover(&self.home);
    }
}

/// Renames or deletes each staged file. Several readers may do this at once, but only while no writer is at work.
fn recover(home: &Home) -> Result<()> {
    let log = Log::new(home);
    for staged in files::entries(&home.state(DIRECTORY))? {
        let name = staged.file_name().unwrap_or_default().to_string_lossy();
        match name.split_once(' ') {
            Some((change_id, path)) if log.has_seal_change(change_id)? => {
                let path = percent_decode_str(path).decode_utf8_lossy();
                ensure!(
                    !path.starts_with('/') && !path.contains(".."),
                    "remove {}, which is not ours",
                    staged.display()
                );
                move_into_place(&staged, &home.state(&path))?;
            }
            _ => files::remove_if_there(&staged)?,
        }
    }
    Ok(())
}

fn move_into_place(staged: &Path, place: &Path) -> Result<()> {
    files::private_directory(place.parent().unwrap_or(place))?;
    match fs::rename(staged, place) {
        // Another reader was first.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        moved => moved.with_context(|| format!("cannot write {}", place.display())),
    }
}
