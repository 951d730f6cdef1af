//! The front end for one of our own commands, such as `status` or `lock`, that comes through a listener.

use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::Result;
use channel::{Receiver, Sender};
use client::Session;
use protocol::failure::Failure;
use protocol::listener::{Command, CommandReply};
use protocol::verdict::{Origin, Verdict};

/// A caller that says nothing must not keep one of the few sessions that are held back for `lock`.
const TIME_TO_ASK: Duration = Duration::from_secs(2);

pub(crate) struct CommandSocket {
    replies: Sender<CommandReply>,
    commands: Receiver<Command>,
}

impl CommandSocket {
    pub fn open(socket: UnixStream) -> Result<Self> {
        let (replies, commands) = channel::open(socket)?;
        Ok(Self { replies, commands })
    }

    /// Returns the exit code.
    pub async fn serve(mut self, session: Session) -> Result<i32> {
        let Ok(Ok(Some(Command(operation)))) = tokio::time::timeout(TIME_TO_ASK, self.commands.receive()).await else {
            return Ok(1);
        };
        let vault = session.vault.clone();
        let reply = if session.client.may_ask_for(&operation) {
            tokio::spawn(session.deliver());
            let origin = Origin::client(format!("mcp-warden {}", operation.tool()));
            let reply = vault.call(Verdict::Approved(operation), origin).reply().await;
            reply.unwrap_or_else(|| Err(Failure::fault("the vault ended before it answered")))
        } else {
            Err(Failure::refused("that is no command of ours. An agent's calls go through `mcp-warden mcp`"))
        };
        let _ = tokio::time::timeout(TIME_TO_ASK, self.replies.send(&CommandReply(reply))?.wait()).await;
        Ok(0)
    }
}
