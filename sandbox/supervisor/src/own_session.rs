//! The supervisor's own session with its vault, for the owner's commands. No agent's bytes pass here.

use std::sync::Arc;

use anyhow::{Context, Result};
use client::{Exchange, Session, Vault};
use protocol::failure::Failure;
use protocol::message::Reply;
use protocol::operation::Operation;
use protocol::session::{Ancestor, Client, Open, Start};
use protocol::verdict::{Origin, Verdict};
use serde::de::DeserializeOwned;
use state::home::Home;
use tokio::runtime::Runtime;

use crate::vault_process::{VAULT_ENDED, VaultProcess};

/// The session ends when this is dropped.
pub struct OwnSession {
    vault: Arc<Vault>,
    runtime: Runtime,
}

/// Runs `work` with a vault that is started for it, and waits until all is on record.
pub fn with_own_session<T>(home: &Home, work: impl FnOnce(&OwnSession) -> Result<T>) -> Result<T> {
    let start = Start { serves_other_users: false, top_of_run: Some(Ancestor::Parent), detaches_from_terminal: false };
    let vault = VaultProcess::spawn(home, &start)?;
    let outcome = OwnSession::open(&vault, &Open::for_client(Client::Supervisor)).and_then(|session| work(&session));
    vault.finish();
    outcome
}

impl OwnSession {
    pub(crate) fn open(vault: &VaultProcess, open: &Open) -> Result<Self> {
        let socket = vault.open_session(open, Vec::new())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let greeted = runtime.block_on(async {
            let (sender, frames) = channel::open(socket)?;
            Session::greeted(sender, frames).await
        });
        let session = greeted?.context(VAULT_ENDED)?;
        let vault = session.vault.clone();
        runtime.spawn(session.deliver());
        Ok(Self { vault, runtime })
    }

    /// `client` is how the audit log will know the caller.
    pub fn call<T: DeserializeOwned>(&self, client: &str, operation: Operation) -> Result<T, Failure> {
        let reply = self.block_on(self.open_exchange(client, operation).reply());
        read_reply(reply.ok_or_else(|| Failure::fault("the vault ended before it answered"))?)
    }

    /// For an exchange that streams. It makes progress only within [`Self::block_on`].
    pub fn open_exchange(&self, client: &str, operation: Operation) -> Exchange {
        self.vault.call(Verdict::Approved(operation), Origin::client(client.to_owned()))
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }
}

pub(crate) fn read_reply<T: DeserializeOwned>(reply: Reply) -> Result<T, Failure> {
    // The parser's own message could quote the reply, which may hold a key.
    serde_json::from_str(reply?.get()).map_err(|_| Failure::fault("the vault is of another version. Restart it"))
}
