//! What is going on now: the servers that run, the prompts that are open, and the confined commands.
//!
//! Each activity is a file in `state/` that its process keeps locked, so the file of a killed process shows as dead.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use jiff::Timestamp;
use protocol::prompt::Prompt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::audit::Log;
use crate::files::{self, private_directory};
use crate::home::Home;

pub trait Activity: Serialize + DeserializeOwned {
    const DIRECTORY: &'static str;
}

/// A session with a vault. The file is named after the session.
#[derive(Serialize, Deserialize)]
pub struct RunningSession {
    pub pid: u32,
    pub since: Timestamp,
    /// All of the session's audit records come after the record with this number.
    pub after_record: i64,
    /// The id of the run that the session belongs to.
    pub run: String,
}

/// A prompt that is open. The file is named after the prompt's nonce.
#[derive(Serialize, Deserialize)]
pub struct WaitingPrompt {
    pub since: Timestamp,
    pub prompt: Prompt,
    pub on_terminal: bool,
}

/// All of a prompt that is shown abridged. The file is named after the prompt's nonce.
#[derive(Serialize, Deserialize)]
pub struct WholePrompt {
    pub text: String,
}

impl WholePrompt {
    /// The abridged prompt names the whole text by this digest, so a text that was edited in its file is not found.
    pub fn digest(&self) -> String {
        hex::encode(&crate::crypto::digest(&[self.text.as_bytes()])[..16])
    }
}

impl Activity for WholePrompt {
    const DIRECTORY: &'static str = "abridged";
}

/// Where a confined command finds its run. It can read no other file in `state/`.
#[derive(Serialize, Deserialize)]
pub struct OpenDoor {
    pub address: SocketAddr,
    /// It keeps other users out. It gives this one nothing that `mcp-warden mcp` and `run` would not.
    pub token: String,
    /// The socket of the service behind the door, if the run has `--connect`.
    pub service: Option<PathBuf>,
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

impl Activity for RunningSession {
    const DIRECTORY: &'static str = "running";
}

impl Activity for WaitingPrompt {
    const DIRECTORY: &'static str = "waiting";
}

/// The activity ends when this is dropped.
pub struct Announced {
    path: PathBuf,
    /// Holds the lock that shows the activity as alive.
    file: File,
    is_synced: AtomicBool,
    is_left_behind: AtomicBool,
}

pub struct Found<A> {
    pub name: String,
    pub activity: A,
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
    let file = write().with_context(|| format!("cannot write to {}", directory.display()))?;
    Ok(Announced { path, file, is_synced: false.into(), is_left_behind: false.into() })
}

/// The activities whose processes still run. Files that cannot be read are an error, and not an empty list.
pub fn alive<A: Activity>(home: &Home) -> Result<Vec<Found<A>>> {
    let mut found = Vec::new();
    for file in all::<A>(home)?.into_iter().filter(|file| file.is_alive) {
        found.extend(file.activity().map(|activity| Found { name: file.name, activity }));
    }
    Ok(found)
}

/// The activity of this name, alive or not. Fails if its file may exist and cannot be read.
pub(crate) fn named<A: Activity>(home: &Home, name: &str) -> Result<Option<A>> {
    let path = path_of::<A>(home, name);
    let read = || match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => anyhow::Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Settles the audit rows of servers that were killed, and removes their files. What fails is left for the next time.
pub fn settle_orphaned_calls(home: &Home, log: &Log) {
    for dead in dead::<RunningSession>(home) {
        // A power cut may have emptied the file.
        let after_record = dead.activity().map_or(0, |server: RunningSession| server.after_record);
        if log.settle(&dead.name, after_record, &dead.noted_outcomes()).is_ok() {
            remove(&dead.path);
        }
    }
    let prompts = dead::<WaitingPrompt>(home).chain(dead::<WholePrompt>(home));
    for dead in prompts.chain(dead::<OpenDoor>(home)).chain(dead::<RunScope>(home)) {
        remove(&dead.path);
    }
}

/// Where `mcp-warden approve` leaves its answer to a prompt.
pub(crate) fn answer_path(home: &Home, nonce: &str) -> PathBuf {
    path_of::<WaitingPrompt>(home, nonce).with_extension("answer")
}

fn path_of<A: Activity>(home: &Home, name: &str) -> PathBuf {
    home.state(A::DIRECTORY).join(format!("{name}.json"))
}

struct ActivityFile {
    path: PathBuf,
    name: String,
    /// The activity on the first line, and a noted outcome on each further line.
    bytes: Vec<u8>,
    is_alive: bool,
}

impl ActivityFile {
    fn activity<A: Activity>(&self) -> Option<A> {
        serde_json::from_slice(self.lines().next()?).ok()
    }

    fn noted_outcomes(&self) -> HashMap<i64, String> {
        self.lines().skip(1).filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        self.bytes.split(|byte| *byte == b'\n')
    }
}

fn dead<A: Activity>(home: &Home) -> impl Iterator<Item = ActivityFile> {
    all::<A>(home).unwrap_or_default().into_iter().filter(|file| !file.is_alive)
}

fn all<A: Activity>(home: &Home) -> Result<Vec<ActivityFile>> {
    let mut found = Vec::new();
    for path in files::entries(&home.state(A::DIRECTORY))? {
        let Some(name) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".json")) else { continue };
        let read = || {
            let is_alive = File::open(&path)?.try_lock_shared().is_err();
            std::io::Result::Ok((is_alive, fs::read(&path)?))
        };
        match read() {
            Ok((is_alive, bytes)) => found.push(ActivityFile { name: name.to_owned(), path, bytes, is_alive }),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
    Ok(found)
}

fn remove(path: &Path) {
    let _ = fs::remove_file(path.with_extension("answer"));
    let _ = fs::remove_file(path);
}

impl Announced {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the file outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        if !self.is_synced.load(Ordering::Relaxed) {
            let synced = File::open(self.path.with_file_name("")).and_then(|directory| directory.sync_all());
            synced.with_context(|| format!("cannot write {}", self.path.display()))?;
            self.is_synced.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Appends an outcome that the log did not take. Even a full disk has room left in the file's first block.
    pub(crate) fn note_outcome(&self, call: i64, outcome: &str) {
        let _ = (&self.file).write_all(format!("\n{}", serde_json::json!([call, outcome])).as_bytes());
    }

    /// Makes the file outlive this process, as it would if the process were killed.
    pub(crate) fn leave_behind(&self) {
        self.is_left_behind.store(true, Ordering::Relaxed);
    }
}

impl Drop for Announced {
    fn drop(&mut self) {
        if !self.is_left_behind.load(Ordering::Relaxed) {
            remove(&self.path);
        }
    }
}
