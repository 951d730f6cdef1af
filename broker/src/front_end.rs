//! The table of front ends.

use anyhow::Result;
use client::Session;
use mcp::PausedStdio;
use sandbox::Role;

use crate::command::CommandSocket;
use crate::desk_relay::DeskRelay;
use crate::handover::Connection;
use crate::sandbox_relay::SandboxRelay;

/// A front end that has made all the system calls which the filter will forbid, and has read nothing of an agent's.
pub(crate) enum Prepared {
    Tools(PausedStdio, Option<DeskRelay>),
    Server(PausedStdio),
    Proxy(proxy::Sockets),
    Command(CommandSocket),
    Sandbox(SandboxRelay),
}

impl Prepared {
    /// `None` if whoever was to bring the rest has gone.
    pub fn new(connection: Connection) -> Result<Option<Self>> {
        Ok(match connection {
            Connection::Tools { input, output, desk } => {
                Some(Self::Tools(PausedStdio::start(input, output)?, desk.map(DeskRelay::open).transpose()?))
            }
            Connection::Server { input, output } => Some(Self::Server(PausedStdio::start(input, output)?)),
            Connection::Proxy(exec) => proxy::Sockets::receive(exec)?.map(Self::Proxy),
            Connection::Command(socket) => Some(Self::Command(CommandSocket::open(socket)?)),
            Connection::Sandbox(socket) => Some(Self::Sandbox(SandboxRelay::open(socket)?)),
        })
    }

    /// It chooses the system call filter.
    pub fn role(&self) -> Role {
        match self {
            Self::Proxy(_) => Role::Proxy,
            Self::Tools(..) | Self::Server(_) | Self::Command(_) | Self::Sandbox(_) => Role::Broker,
        }
    }

    /// Returns the exit code.
    pub async fn serve(self, session: Session) -> Result<i32> {
        match self {
            Self::Tools(stdio, desk) => {
                desk.into_iter().for_each(DeskRelay::start);
                Ok(mcp::serve_tools(session, stdio).await)
            }
            Self::Server(stdio) => mcp::serve_wrapped_server(session, stdio).await,
            Self::Proxy(sockets) => proxy::serve(session, sockets).await,
            Self::Command(socket) => socket.serve(session).await,
            Self::Sandbox(relay) => relay.serve(session).await,
        }
    }
}
