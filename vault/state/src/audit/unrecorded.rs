//! A control record that the log could not take: the disk was full, a stopped server held the log, or its command was
//! killed.
//!
//! The record is left as a file whose name says all that matters, since a full disk still takes an empty file. Whoever
//! uses the log next must first append the record, so nothing runs in between.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::record::{Record, SealChange};
use super::words::{Control, Outcome};
use crate::files;
use crate::home::{Home, UNRECORDED};

/// File systems take 255 bytes.
const LONGEST_NAME: usize = 250;

pub(super) struct Unrecorded {
    pub path: PathBuf,
    pub record: Record,
}

/// The file of a change that is being made. The file counts as a record once its command releases the lock on it.
pub(super) struct Intent {
    path: PathBuf,
    _lock: File,
}

impl Intent {
    /// For a change that the log now has. A file that stays only adds a second record.
    pub fn withdraw(self) {
        let _ = files::remove_if_there(&self.path);
    }
}

/// For a lock or a narrowing.
pub(super) fn write(home: &Home, record: &Record) -> Result<()> {
    let path = path_of(home, record).or_else(|| path_of(home, &Record::lock(""))).expect("a lock's name is short");
    write_summary(&mut File::create_new(path)?, home, record);
    Ok(())
}

/// For a change to the store, before it is made.
pub(super) fn write_intent(home: &Home, record: &Record) -> Result<Intent> {
    let unnamed = || path_of(home, &Record { preset: None, ..record.clone() });
    let path = path_of(home, record).or_else(unnamed).expect("an action's name is short");
    files::private_directory(&home.state(UNRECORDED))?;
    // The file is locked before it has its name, or it would count at once.
    let file = tempfile::NamedTempFile::new_in(home.state(UNRECORDED))?;
    file.as_file().lock()?;
    let mut file = file.persist(&path)?;
    write_summary(&mut file, home, record);
    Ok(Intent { path, _lock: file })
}

/// `None` if the preset's name is too long for a file's name.
fn path_of(home: &Home, record: &Record) -> Option<PathBuf> {
    let action = record.action.as_deref().unwrap_or_default();
    let preset = utf8_percent_encode(record.preset.as_deref().unwrap_or_default(), NON_ALPHANUMERIC);
    let name = format!("{action}.{preset}.{}", hex::encode(crate::crypto::random::<4>()));
    (name.len() <= LONGEST_NAME).then(|| home.state(UNRECORDED).join(name))
}

/// Neither step is needed for the file to hold until a reboot, and a full disk may refuse both.
fn write_summary(file: &mut File, home: &Home, record: &Record) {
    let _ = file.write_all(record.summary.as_deref().unwrap_or_default().as_bytes());
    let _ = File::open(home.state(UNRECORDED)).and_then(|directory| directory.sync_all());
}

/// Fails if the directory cannot be read, since it may hold a lock.
pub(super) fn list(home: &Home) -> Result<Vec<Unrecorded>> {
    Ok(files::entries(&home.state(UNRECORDED))?.into_iter().filter_map(read).collect())
}

fn read(path: PathBuf) -> Option<Unrecorded> {
    let mut parts = path.file_name()?.to_str()?.split('.');
    let word = parts.next()?;
    let mut actions = Control::NARROWINGS.into_iter().chain(Control::STORE_CHANGES);
    let action = actions.find(|control| control.word() == word)?;
    let preset = percent_decode_str(parts.next()?).decode_utf8_lossy();
    let summary = textfile::read(&path).ok().flatten().unwrap_or_default();
    let control = Record::control(action, &preset, &protocol::text::clip(&summary, 500));
    let record = if action == Control::Lock {
        Record::lock(&summary)
    } else if !Control::STORE_CHANGES.contains(&action) {
        control.with_seal(&SealChange::destroying(&format!("preset/{preset}")))
    } else if has_ended_unrecorded(&path) {
        control
            .ended(Outcome::Failed("the command ended before it was on record, and may have taken effect".to_owned()))
    } else {
        return None;
    };
    Some(Unrecorded { path, record })
}

/// A command that succeeds removes its file before it releases the lock.
fn has_ended_unrecorded(path: &Path) -> bool {
    let is_held = File::open(path).is_ok_and(|file| file.try_lock_shared().is_err());
    !is_held && path.try_exists().unwrap_or(true)
}
