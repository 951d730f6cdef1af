//! Lets `lock` and `revoke` wait until the calls that they end have ended.
//!
//! From before its first byte to its end, a call holds a shared lock on a file for each preset and secret that it uses.
//! The command first puts itself on record, which ends those calls, and then waits for their files.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::files::{self, private_directory};
use crate::home::{Home, SENDING};

/// A running server needs a twentieth of a second. A stopped server may never end its calls.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Calls {
    Ended,
    /// A server is stopped or stuck, or the files cannot be read. When such a server goes on, it ends its calls before
    /// their next step.
    Unconfirmed,
}

/// A call holds the returned file for as long as it may send.
pub fn begin(home: &Home, preset: &str) -> Result<File> {
    let path = file_of(home, preset);
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(&path);
    let file = open().or_else(|_| {
        private_directory(&home.state(SENDING))?;
        anyhow::Ok(open()?)
    });
    let file = file.with_context(|| format!("cannot write {}. Free disk space", path.display()))?;
    // Only a command that has just ended this preset's calls holds the exclusive lock, and only for an instant.
    file.try_lock_shared().ok().context("the user is locking or revoking right now, so nothing was sent")?;
    Ok(file)
}

pub(crate) fn wait_for_preset(home: &Home, preset: &str) -> Calls {
    wait_for(&[file_of(home, preset)])
}

pub(crate) fn wait_for_all(home: &Home) -> Calls {
    match files::entries(&home.state(SENDING)) {
        Ok(files) => wait_for(&files),
        Err(_) => {
            std::thread::sleep(LONGEST_WAIT);
            Calls::Unconfirmed
        }
    }
}

fn wait_for(files: &[PathBuf]) -> Calls {
    let deadline = Instant::now() + LONGEST_WAIT;
    for file in files {
        while may_be_held(file) {
            if Instant::now() > deadline {
                return Calls::Unconfirmed;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
    Calls::Ended
}

fn may_be_held(path: &Path) -> bool {
    match File::open(path) {
        Ok(file) => file.try_lock().is_err(),
        Err(error) => error.kind() != ErrorKind::NotFound,
    }
}

fn file_of(home: &Home, preset: &str) -> PathBuf {
    home.state(SENDING).join(hex::encode(&crate::crypto::digest(&[preset.as_bytes()])[..8]))
}
