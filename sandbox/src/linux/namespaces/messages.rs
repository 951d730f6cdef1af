//! What `exec` and the init process say to each other. The command has neither end of their sockets.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::descriptors::{receive_with_byte, send_with_byte};
use crate::view::{Bind, View, any_path};

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The answer has a note for each overlay that could not be made.
    Build(View),
    Cover(Bind),
    Watch(#[serde(with = "any_path")] PathBuf),
    /// The arguments of `socket`. The socket comes with the answer.
    Socket(i32, i32, i32),
    /// The answer is how many the command had left.
    EndProcesses,
}

/// The answer to a request. One comes unasked at the start, with the descriptors of [`super::Namespaces`].
pub(super) type Answer<T> = Result<T, String>;

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize, descriptors: &[OwnedFd]) -> Result<()> {
    let json = serde_json::to_vec(message)?;
    send_with_byte(socket, 0, descriptors)?;
    Ok(socket.write_all(&[&json.len().to_le_bytes()[..], &json].concat())?)
}

pub(super) fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> Result<(T, Vec<OwnedFd>)> {
    let (byte, descriptors) = receive_with_byte(socket)?;
    byte.context("the sandbox's first process has ended")?;
    let mut length = [0; size_of::<usize>()];
    socket.read_exact(&mut length)?;
    let mut json = vec![0; usize::from_le_bytes(length)];
    socket.read_exact(&mut json)?;
    Ok((serde_json::from_slice(&json)?, descriptors))
}
