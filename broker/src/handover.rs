//! What a broker gets from its supervisor: one byte that names its front end, and the descriptors that come with it.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use sandbox::descriptors::{receive_with_byte, send_with_byte};

const TOOLS: u8 = 0;
const TOOLS_WITH_DESK: u8 = 1;
const SERVER: u8 = 2;
const PROXY: u8 = 3;
const COMMAND: u8 = 4;
const SANDBOX: u8 = 5;

pub struct Handover {
    /// The socket of a session that is open already.
    pub vault: UnixStream,
    pub connection: Connection,
}

/// The broker's way to the agent, for each front end.
pub enum Connection {
    Tools {
        input: OwnedFd,
        output: OwnedFd,
        desk: Option<RelayedDesk>,
    },
    Server {
        input: OwnedFd,
        output: OwnedFd,
    },
    /// The socket to `exec`, which brings the proxy's listening socket.
    Proxy(UnixStream),
    Command(UnixStream),
    Sandbox(UnixStream),
}

/// The two sockets between which the broker passes the frames of a desk that the agent's own user runs.
pub struct RelayedDesk {
    pub to_desk: UnixStream,
    pub to_vault: UnixStream,
}

impl Handover {
    pub fn send(self, broker: &UnixStream) -> Result<()> {
        let (byte, mut descriptors) = match self.connection {
            Connection::Tools { input, output, desk: None } => (TOOLS, vec![input, output]),
            Connection::Tools { input, output, desk: Some(desk) } => {
                (TOOLS_WITH_DESK, vec![input, output, desk.to_desk.into(), desk.to_vault.into()])
            }
            Connection::Server { input, output } => (SERVER, vec![input, output]),
            Connection::Proxy(socket) => (PROXY, vec![socket.into()]),
            Connection::Command(socket) => (COMMAND, vec![socket.into()]),
            Connection::Sandbox(socket) => (SANDBOX, vec![socket.into()]),
        };
        descriptors.insert(0, self.vault.into());
        Ok(send_with_byte(broker, byte, &descriptors)?)
    }

    /// `None` if the socket has closed.
    pub(crate) fn receive(supervisor: &UnixStream) -> Result<Option<Self>> {
        let (Some(byte), descriptors) = receive_with_byte(supervisor)? else { return Ok(None) };
        let mut descriptors = descriptors.into_iter();
        let mut next = || descriptors.next().context("the supervisor sent too few descriptors");
        let vault = next()?.into();
        let connection = match byte {
            TOOLS => Connection::Tools { input: next()?, output: next()?, desk: None },
            TOOLS_WITH_DESK => Connection::Tools {
                input: next()?,
                output: next()?,
                desk: Some(RelayedDesk { to_desk: next()?.into(), to_vault: next()?.into() }),
            },
            SERVER => Connection::Server { input: next()?, output: next()? },
            PROXY => Connection::Proxy(next()?.into()),
            COMMAND => Connection::Command(next()?.into()),
            SANDBOX => Connection::Sandbox(next()?.into()),
            _ => bail!("the supervisor named no front end"),
        };
        Ok(Some(Self { vault, connection }))
    }
}
