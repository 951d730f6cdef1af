//! `mcp`: a session of our own tools for the client on this process's standard streams.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;

use anyhow::{Error, Result};
use broker::Connection;
use protocol::session::{Ancestor, Client, FrontEnd, Open, Start};

use crate::broker_process::{broker_command, standard_streams};
use crate::vault_process::{OwnVault, VaultProcess};

/// Starts a vault, and then becomes its broker. It reads none of the client's input.
pub fn serve(vault: &OwnVault) -> Result<Infallible> {
    // The vault's parent is the broker, and the client has started that.
    let start =
        Start { serves_other_users: false, top_of_run: Some(Ancestor::Grandparent), detaches_from_terminal: false };
    let vault = VaultProcess::fork(vault, &start)?;
    let session = vault.open_session(&Open::for_client(Client::Broker(FrontEnd::Tools)), Vec::new())?;
    // The broker must not inherit the means to open another session.
    drop(vault);
    let (input, output) = standard_streams()?;
    let error = broker_command(session, Connection::Tools { input, output, desk: None })?.exec();
    Err(Error::new(error).context("cannot start the broker"))
}
