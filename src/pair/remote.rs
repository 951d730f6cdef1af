//! Reaching a vault that listens: a service, or that of a confined run.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use protocol::message::Greeting;
use protocol::operation::Operation;

use super::direct::VaultLink;

/// A session with the service.
pub struct Welcome {
    pub socket: UnixStream,
    /// For a desk of our own, if the service has a preset that moves files.
    pub for_desk: Option<OwnedFd>,
    /// It lasts only long enough for `lock` or `status`.
    is_brief: bool,
}

impl Welcome {
    pub fn for_a_session(self) -> Result<Self> {
        ensure!(
            !self.is_brief,
            "this user has all the sessions that the service allows. Close a client, then try again"
        );
        Ok(self)
    }
}

pub fn connect(path: &Path) -> Result<Welcome> {
    knock(path)?.for_a_session()
}

pub fn ask(path: &Path, operation: Operation) -> Result<serde_json::Value> {
    ask_on(knock(path)?.socket, operation)
}

pub fn ask_on(socket: UnixStream, operation: Operation) -> Result<serde_json::Value> {
    let client = format!("mcp-warden {}", operation.tool());
    VaultLink::on(socket)?.call(&client, operation)?.map_err(anyhow::Error::msg)
}

fn knock(path: &Path) -> Result<Welcome> {
    let socket = UnixStream::connect(path)
        .with_context(|| format!("cannot reach the service at {}. Is it running?", path.display()))?;
    greeted(socket)
}

pub fn greeted(socket: UnixStream) -> Result<Welcome> {
    let (greeting, mut descriptors) = sandbox::descriptors::receive_with_byte(&socket)?;
    let is_brief = greeting == Some(Greeting::Brief as u8);
    if !is_brief && greeting != Some(Greeting::Welcome as u8) {
        bail!(
            "the service refused this user. Its owner must add them with --allow-user, or they have too many sessions open"
        );
    }
    Ok(Welcome { socket, for_desk: descriptors.pop(), is_brief })
}
