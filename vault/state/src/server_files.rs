//! The files that belong to one guarded server. `what` tells them apart.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::Home;
use crate::{crypto, files};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "tools";

pub(crate) fn read<T: DeserializeOwned>(home: &Home, server: &str, what: &str) -> Option<T> {
    files::from_versioned(&files::read_text(&path_of(home, server, what)).ok()??, FORMAT, what).ok()
}

pub(crate) fn write(home: &Home, server: &str, what: &str, value: &impl Serialize) -> Result<()> {
    files::private_directory(&home.state(DIRECTORY))?;
    files::replace(&path_of(home, server, what), files::to_versioned(value, FORMAT)?.as_bytes())
}

pub(crate) fn remove(home: &Home, server: &str, which: &[&str]) {
    for what in which {
        let _ = std::fs::remove_file(path_of(home, server, what));
    }
}

/// By a digest, since some file systems take two names that differ in case for one.
fn path_of(home: &Home, server: &str, what: &str) -> PathBuf {
    home.state(DIRECTORY).join(format!("{}.{what}.json", hex::encode(&crypto::digest(&[server.as_bytes()])[..16])))
}
