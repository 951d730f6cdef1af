//! Notices in `state/` of what is going on now. Each is locked by its process, so a kill shows.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::Timestamp;
use protocol::prompt::Prompt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::home::{Home, private_directory};

pub trait Notice: Serialize + DeserializeOwned {
    const BOARD: &'static str;
}

/// A vault that is serving. Its notice is named after the session.
#[derive(Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub since: Timestamp,
    /// All its audit records come after this one.
    pub after_record: i64,
}

/// A prompt that is open. Its notice is named after the question's nonce.
#[derive(Serialize, Deserialize)]
pub struct Waiting {
    pub since: Timestamp,
    pub prompt: Prompt,
    pub on_terminal: bool,
}

impl Notice for Running {
    const BOARD: &'static str = "running";
}

impl Notice for Waiting {
    const BOARD: &'static str = "waiting";
}

/// Taken down when dropped.
pub(crate) struct Posted {
    path: PathBuf,
    _lock: File,
}

pub struct Found<N> {
    pub name: String,
    pub notice: N,
    pub alive: bool,
}

pub(crate) fn path<N: Notice>(home: &Home, name: &str, extension: &str) -> PathBuf {
    home.state(N::BOARD).join(format!("{name}.{extension}"))
}

pub(crate) fn post<N: Notice>(home: &Home, name: &str, notice: &N) -> Result<Posted> {
    let (board, path) = (home.state(N::BOARD), path::<N>(home, name, "json"));
    let write = || {
        private_directory(&board)?;
        let mut file = tempfile::NamedTempFile::new_in(&board)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(notice)?)?;
        anyhow::Ok(file.persist(&path)?)
    };
    let lock = write().with_context(|| format!("cannot write to {}", board.display()))?;
    Ok(Posted { path, _lock: lock })
}

pub(crate) fn all<N: Notice>(home: &Home) -> Vec<Found<N>> {
    let read = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned();
        let notice = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        Some(Found { name, notice, alive: File::open(&path).ok()?.try_lock_shared().is_err() })
    };
    fs::read_dir(home.state(N::BOARD)).into_iter().flatten().filter_map(|entry| read(entry.ok()?.path())).collect()
}

pub fn alive<N: Notice>(home: &Home) -> Vec<Found<N>> {
    all(home).into_iter().filter(|found| found.alive).collect()
}

pub(crate) fn take_down<N: Notice>(home: &Home, name: &str) {
    remove_with_answer(path::<N>(home, name, "json"));
}

fn remove_with_answer(notice: PathBuf) {
    let _ = fs::remove_file(notice.with_extension("answer"));
    let _ = fs::remove_file(notice);
}

impl Drop for Posted {
    fn drop(&mut self) {
        remove_with_answer(std::mem::take(&mut self.path));
    }
}
