//! What is going on now: the servers that run, the prompts that are open, and the confined commands.
//!
//! Each is a file in `state/` that its process keeps locked, so one that was killed shows as dead.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use protocol::prompt::Prompt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::audit::Log;
use crate::files::private_directory;
use crate::home::Home;

pub trait Activity: Serialize + DeserializeOwned {
    const DIRECTORY: &'static str;
}

/// Its file is named after the session.
#[derive(Serialize, Deserialize)]
pub struct RunningServer {
    pub pid: u32,
    pub since: Timestamp,
    /// All its audit records come after this one.
    pub after_record: i64,
    #[serde(default)]
    pub run: Option<String>,
}

/// Its file is named after the prompt's nonce.
#[derive(Serialize, Deserialize)]
pub struct WaitingPrompt {
    pub since: Timestamp,
    pub prompt: Prompt,
    pub on_terminal: bool,
}

/// Where a confined command finds its run. It can read no other file in `state/`.
#[derive(Serialize, Deserialize)]
pub struct OpenDoor {
    pub address: SocketAddr,
    /// It keeps other users out. It gives this one nothing that `mcp-warden mcp` and `run` would not.
    pub token: String,
}

/// What `--preset` named. Its file is named after the process of that `exec`.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunScope {
    pub names: BTreeSet<String>,
}

impl Activity for RunScope {
    const DIRECTORY: &'static str = "scopes";
}

impl Activity for OpenDoor {
    const DIRECTORY: &'static str = "doors";
}

impl Activity for RunningServer {
    const DIRECTORY: &'static str = "running";
}

impl Activity for WaitingPrompt {
    const DIRECTORY: &'static str = "waiting";
}

/// The activity ends when this is dropped.
pub struct Announced {
    path: PathBuf,
    _lock: File,
}

pub struct Found<A> {
    pub name: String,
    pub activity: A,
    is_alive: bool,
}

pub fn announce<A: Activity>(home: &Home, name: &str, activity: &A) -> Result<Announced> {
    let directory = home.state(A::DIRECTORY);
    let path = path_of::<A>(home, name);
    let write = || {
        private_directory(&directory)?;
        let mut file = tempfile::NamedTempFile::new_in(&directory)?;
        file.as_file().lock()?;
        file.write_all(&serde_json::to_vec(activity)?)?;
        anyhow::Ok(file.persist(&path)?)
    };
    let lock = write().with_context(|| format!("cannot write to {}", directory.display()))?;
    Ok(Announced { path, _lock: lock })
}

pub fn alive<A: Activity>(home: &Home) -> Vec<Found<A>> {
    all(home).filter(|found| found.is_alive).collect()
}

/// Fails if there may be such a file and it cannot be read.
pub(crate) fn named<A: Activity>(home: &Home, name: &str) -> Result<Option<A>> {
    let path = path_of::<A>(home, name);
    let read = || match fs::read(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => anyhow::Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Settles the audit rows of servers that were killed, and removes their files.
pub fn clear_up_after_the_dead(home: &Home, log: &Log) {
    for dead in all::<RunningServer>(home).filter(|found| !found.is_alive) {
        if log.settle(&dead.name, dead.activity.after_record).is_ok() {
            remove(&path_of::<RunningServer>(home, &dead.name));
        }
    }
    for dead in all::<WaitingPrompt>(home).filter(|found| !found.is_alive) {
        remove(&path_of::<WaitingPrompt>(home, &dead.name));
    }
    for dead in all::<OpenDoor>(home).filter(|found| !found.is_alive) {
        remove(&path_of::<OpenDoor>(home, &dead.name));
    }
    for dead in all::<RunScope>(home).filter(|found| !found.is_alive) {
        remove(&path_of::<RunScope>(home, &dead.name));
    }
}

/// Where `mcp-warden approve` leaves its answer to a prompt.
pub(crate) fn answer_path(home: &Home, nonce: &str) -> PathBuf {
    path_of::<WaitingPrompt>(home, nonce).with_extension("answer")
}

fn path_of<A: Activity>(home: &Home, name: &str) -> PathBuf {
    home.state(A::DIRECTORY).join(format!("{name}.json"))
}

fn all<A: Activity>(home: &Home) -> impl Iterator<Item = Found<A>> {
    let entries = fs::read_dir(home.state(A::DIRECTORY)).into_iter().flatten().flatten();
    entries.filter_map(|entry| read(&entry.path()))
}

fn read<A: Activity>(path: &Path) -> Option<Found<A>> {
    Some(Found {
        name: path.file_name()?.to_str()?.strip_suffix(".json")?.to_owned(),
        activity: serde_json::from_slice(&fs::read(path).ok()?).ok()?,
        is_alive: File::open(path).ok()?.try_lock_shared().is_err(),
    })
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path.with_extension("answer"));
    let _ = fs::remove_file(path);
}

impl Announced {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        remove(&self.path);
    }
}
