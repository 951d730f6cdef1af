//! Reaching a vault that runs as another user.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use protocol::message::{Call, Greeting, ToBroker, ToVault};
use protocol::operation::Operation;

/// Also gives the socket for a desk of our own, if the service has a preset that moves files.
pub fn connect(path: &Path) -> Result<(UnixStream, Option<OwnedFd>)> {
    open(path, false)
}

fn open(path: &Path, may_be_brief: bool) -> Result<(UnixStream, Option<OwnedFd>)> {
    let socket = UnixStream::connect(path)
        .with_context(|| format!("cannot reach the service at {}. Is it running?", path.display()))?;
    match sandbox::descriptors::receive_with_byte(&socket)? {
        (Some(byte), mut descriptors) if byte == Greeting::Welcome as u8 => Ok((socket, descriptors.pop())),
        (Some(byte), _) if byte == Greeting::Brief as u8 => {
            ensure!(
                may_be_brief,
                "this user has all the sessions that the service allows. Close a client, then try again"
            );
            Ok((socket, None))
        }
        _ => bail!(
            "the service refused this user. Its owner must add them with --allow-user, or they have too many sessions open"
        ),
    }
}

pub fn ask(path: &Path, operation: Operation) -> Result<serde_json::Value> {
    let (socket, _) = open(path, true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (to_vault, mut from_vault) = sandbox::channel::open(socket)?;
        to_vault.send(&ToVault::Call(Box::new(Call {
            id: 0,
            client: format!("mcp-warden {}", operation.tool()),
            operation,
            refused_early: false,
        })))?;
        while let Some(message) = from_vault.receive().await? {
            if let ToBroker::Reply { reply, .. } = message {
                let result: serde_json::Value = serde_json::from_str(reply.result.get())?;
                return if reply.is_error {
                    bail!("{}", result["error"].as_str().unwrap_or_default())
                } else {
                    Ok(result)
                };
            }
        }
        bail!("the service ended before it answered")
    })
}
