//! The files that belong to one guarded server. `kind` tells the files of one server apart.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::home::Home;
use crate::staged::NewFile;
use crate::{crypto, files};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "tools";

/// `None` if the file is missing or damaged. A file that cannot be read is an error, or its contents
/// would be made anew.
pub(crate) fn read<T: DeserializeOwned>(home: &Home, server: &str, kind: &str) -> Result<Option<T>> {
    let text = textfile::read(&home.state(&path_of(server, kind)))?;
    Ok(text.and_then(|text| files::from_versioned(&text, FORMAT, kind).ok()))
}

/// For a file that changes together with its seal.
pub(crate) fn to_file(server: &str, kind: &str, value: &impl Serialize) -> Result<NewFile> {
    Ok(NewFile { path: path_of(server, kind), text: files::to_versioned(value, FORMAT)? })
}

pub(crate) fn write(home: &Home, server: &str, kind: &str, value: &impl Serialize) -> Result<()> {
    files::private_directory(&home.state(DIRECTORY))?;
    files::replace(&home.state(&path_of(server, kind)), files::to_versioned(value, FORMAT)?.as_bytes())
}

pub(crate) fn remove(home: &Home, server: &str, kinds: &[&str]) {
    for kind in kinds {
        let _ = std::fs::remove_file(home.state(&path_of(server, kind)));
    }
}

/// The name holds a digest of the server's name, since some file systems ignore letter case.
fn path_of(server: &str, kind: &str) -> String {
    format!("{DIRECTORY}/{}.{kind}.json", hex::encode(&crypto::digest(&[server.as_bytes()])[..16]))
}
