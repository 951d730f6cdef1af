//! The services that this user has given to `install --connect` or `exec --connect`, so that `lock` reaches them too.

use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::Result;
use state::home::Home;
use state::{crypto, files};

/// Each file in it holds the path of one socket.
const DIRECTORY: &str = "services";

pub fn remember(home: &Home, socket: &Path) -> Result<()> {
    let socket = std::path::absolute(socket)?;
    let path = socket.as_os_str().as_bytes();
    let directory = home.state(DIRECTORY);
    files::private_directory(&directory)?;
    files::replace(&directory.join(hex::encode(&crypto::digest(&[path])[..8])), path)
}

pub fn sockets(home: &Home) -> Result<Vec<PathBuf>> {
    let mut sockets = Vec::new();
    for file in files::entries(&home.state(DIRECTORY))? {
        sockets.push(std::ffi::OsString::from_vec(std::fs::read(file)?).into());
    }
    Ok(sockets)
}
