//! The MCP server's end of the socket to the vault.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use calls::{Calls, Pending};
use channel::{Receiver, Sender};
use protocol::message::{Offer, ToBroker, ToVault};
use protocol::verdict::Verdict;
use protocol::{limits, text};
use tokio::sync::{SetOnce, watch};

use crate::stdio::Output;
use crate::tools::Tools;

pub struct Link {
    calls: Calls,
    last_client: Mutex<String>,
    /// As the vault last offered them.
    pub tools: watch::Sender<Arc<Tools>>,
    input_ended: SetOnce<()>,
    gone: SetOnce<()>,
}

impl Link {
    pub fn new(vault: Sender<ToVault>, tools: Tools) -> Self {
        Self {
            calls: Calls::new(vault),
            last_client: Mutex::default(),
            tools: watch::Sender::new(Arc::new(tools)),
            input_ended: SetOnce::new(),
            gone: SetOnce::new(),
        }
    }

    pub fn current_tools(&self) -> Arc<Tools> {
        self.tools.borrow().clone()
    }

    /// With no `client`, the call is put down to the last one seen. `judged_by` is the version of the rules, if any.
    pub fn call(&self, client: Option<&str>, verdict: Verdict, judged_by: Option<u64>) -> Pending {
        let mut last_client = self.last_client.lock().expect("a panic ends the process");
        if let Some(client) = client {
            text::prefix(client, limits::NAME_BYTES).clone_into(&mut last_client);
        }
        self.calls.begin(|id| verdict.into_message(id, last_client.clone(), judged_by))
    }

    pub async fn catch_up(&self) {
        self.calls.begin(|id| ToVault::CatchUp { id }).finish().await;
    }

    /// Hands each of the vault's messages to its call, until the vault ends.
    pub async fn deliver(&self, mut vault: Receiver<ToBroker>, output: &Output) {
        while self.calls.deliver_next(&mut vault, |offer| self.take_up(offer)).await.is_ok() {
            // Large replies stay with the vault while the client reads nothing, and so hold it back.
            if vault.last_length() > limits::RESULT_BYTES {
                tokio::select! {
                    () = output.flush() => {}
                    () = vault.hung_up() => {}
                }
            }
        }
        self.calls.abandon_all();
        let _ = self.gone.set(());
    }

    fn take_up(&self, offer: &Offer) -> Result<()> {
        if offer.version > self.tools.borrow().version {
            self.tools.send_replace(Arc::new(Tools::new(offer)?));
        }
        Ok(())
    }

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    pub fn end_input(&self) {
        self.calls.tell(&ToVault::InputEnded);
        let _ = self.input_ended.set(());
    }

    pub async fn input_ended(&self) {
        self.input_ended.wait().await;
    }

    pub fn hang_up(&self) {
        self.calls.hang_up();
    }
}
