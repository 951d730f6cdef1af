//! The front end for a wrapped server. It stands between a client and that server, and reads what both of them say.
//!
//! Each message is taken apart and written anew. The client's messages go to the vault, which checks and sends them.
//! The server's messages arrive on the stream of one long exchange.

mod from_client;
mod from_server;
mod handshake;
mod message;
mod relay;
mod requests;
mod server_requests;
mod tool_list;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use client::Session;
use policy::EntryId;
use protocol::session::{Client, FrontEnd};
use tokio::time::timeout;

use self::relay::Relay;
use crate::stdio::PausedStdio;

/// How long telling a remote server of the end may take.
const SHUTDOWN_TIME_LIMIT: Duration = Duration::from_secs(1);

/// Serves the client until it or the server ends. Returns the exit code.
pub async fn serve(session: Session, stdio: PausedStdio) -> Result<i32> {
    let Client::Broker(FrontEnd::Server(server)) = &session.client else { bail!("the session is not a server's") };
    let (vault, entry) = (session.vault.clone(), EntryId::server(server));
    let long_exchange = vault.connect(&entry.to_string()).await;
    let (input, output) = stdio.resume();
    let relay = Arc::new(Relay::new(entry, vault, long_exchange.id(), output.clone()));
    tokio::spawn(session.deliver());
    let reading = tokio::spawn(from_server::read_all(relay.clone(), long_exchange));
    tokio::spawn(tools::announce_changes(relay.clone()));
    tokio::select! {
        () = from_client::serve(&relay, input) => output.flush().await,
        () = output.broken() => {}
    }
    let has_failed = relay.requests.closed().is_some();
    let _ = timeout(SHUTDOWN_TIME_LIMIT, handshake::close(&relay)).await;
    relay.vault.hang_up();
    reading.abort();
    Ok(i32::from(has_failed))
}

#[cfg(test)]
mod tests;
