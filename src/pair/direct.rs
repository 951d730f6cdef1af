//! Calling a vault with no broker, for the owner's own commands.

use std::os::unix::net::UnixStream;

use anyhow::{Result, bail};
use channel::{Receiver, Sender};
use protocol::message::{Call, ToBroker, ToVault};
use protocol::operation::Operation;
use serde_json::Value;
use tokio::runtime::Runtime;

pub struct VaultLink {
    to_vault: Sender<ToVault>,
    from_vault: Receiver<ToBroker>,
    last_id: u64,
    runtime: Runtime,
}

impl VaultLink {
    pub fn on(socket: UnixStream) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (to_vault, from_vault) = runtime.block_on(async { channel::open(socket) })?;
        Ok(Self { to_vault, from_vault, last_id: 0, runtime })
    }

    /// The result, or the message of its failure. `client` is how the audit log will know the caller.
    pub fn call(&mut self, client: &str, operation: Operation) -> Result<Result<Value, String>> {
        self.last_id += 1;
        self.to_vault.send(&ToVault::Call(Box::new(Call {
            id: self.last_id,
            client: client.to_owned(),
            operation,
        })))?;
        while let Some(message) = self.runtime.block_on(self.from_vault.receive())? {
            let ToBroker::Reply { reply, .. } = message else { continue };
            let result: Value = serde_json::from_str(reply.result.get())?;
            if reply.is_error {
                return Ok(Err(result["error"].as_str().unwrap_or_default().to_owned()));
            }
            return Ok(Ok(result));
        }
        bail!("the vault ended before it answered")
    }
}
