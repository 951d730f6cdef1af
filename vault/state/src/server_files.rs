//! The files that belong to one guarded server. `what` tells them apart.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::Home;
use crate::staged::NewFile;
use crate::{crypto, files};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "tools";

/// `None` if the file is missing or damaged. One that cannot be read is an error, or what it holds would be made anew.
pub(crate) fn read<T: DeserializeOwned>(home: &Home, server: &str, what: &str) -> Result<Option<T>> {
    let text = files::read_text(&home.state(&path_of(server, what)))?;
    Ok(text.and_then(|text| files::from_versioned(&text, FORMAT, what).ok()))
}

/// For a file that changes together with its seal.
pub(crate) fn to_file(server: &str, what: &str, value: &impl Serialize) -> Result<NewFile> {
    Ok(NewFile { path: path_of(server, what), text: files::to_versioned(value, FORMAT)? })
}

pub(crate) fn write(home: &Home, server: &str, what: &str, value: &impl Serialize) -> Result<()> {
    files::private_directory(&home.state(DIRECTORY))?;
    files::replace(&home.state(&path_of(server, what)), files::to_versioned(value, FORMAT)?.as_bytes())
}

pub(crate) fn remove(home: &Home, server: &str, which: &[&str]) {
    for what in which {
        let _ = std::fs::remove_file(home.state(&path_of(server, what)));
    }
}

/// By a digest, since some file systems take two names that differ in case for one.
fn path_of(server: &str, what: &str) -> String {
    format!("{DIRECTORY}/{}.{what}.json", hex::encode(&crypto::digest(&[server.as_bytes()])[..16]))
}
