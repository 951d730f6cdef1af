//! A lock or a narrowing that the log could not take: the disk was full, or a stopped server held it.
//!
//! It is left as a file whose name says all that matters, since a full disk still takes an empty file. Whoever uses
//! the log next must first record it, so nothing runs in between.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::record::{Record, SealChange};
use super::words::Control;
use crate::home::{Home, UNRECORDED};

/// File systems take 255 bytes.
const LONGEST_NAME: usize = 250;

pub(super) struct Unrecorded {
    pub path: PathBuf,
    pub record: Record,
}

pub(super) fn leave(home: &Home, record: &Record) -> Result<()> {
    let action = record.action.as_deref().unwrap_or_default();
    let preset = utf8_percent_encode(record.preset.as_deref().unwrap_or_default(), NON_ALPHANUMERIC);
    let unique = hex::encode(crate::crypto::random::<4>());
    let mut name = format!("{action}.{preset}.{unique}");
    if name.len() > LONGEST_NAME {
        name = format!("lock..{unique}");
    }
    let directory = home.state(UNRECORDED);
    let mut file = File::create_new(directory.join(name))?;
    // Neither is needed for it to hold until a reboot, and a full disk may refuse both.
    let _ = file.write_all(record.summary.as_deref().unwrap_or_default().as_bytes());
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
    Ok(())
}

pub(super) fn list(home: &Home) -> Vec<Unrecorded> {
    let entries = fs::read_dir(home.state(UNRECORDED)).into_iter().flatten().flatten();
    entries.filter_map(|entry| read(entry.path())).collect()
}

fn read(path: PathBuf) -> Option<Unrecorded> {
    let mut parts = path.file_name()?.to_str()?.split('.');
    let word = parts.next()?;
    let action = Control::NARROWINGS.into_iter().find(|control| control.word() == word)?;
    let preset = percent_decode_str(parts.next()?).decode_utf8_lossy();
    let summary = crate::files::read_text(&path).ok().flatten().unwrap_or_default();
    let mut record = Record::lock(&summary);
    if action != Control::Lock {
        let destroyed = SealChange { name: format!("preset/{preset}"), nonce: None };
        record = Record::control(action, &preset, &protocol::text::clip(&summary, 500)).with_seal(&destroyed);
    }
    Some(Unrecorded { path, record })
}
