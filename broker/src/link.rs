//! The broker's end of the socket to the vault.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use channel::{Receiver, Sender};
use protocol::verdict::Verdict;
use protocol::message::{Offer, Progress, Reply, ToBroker, ToVault};
use protocol::{limits, text};
use tokio::sync::{SetOnce, mpsc, watch};

use crate::stdio::Output;
use crate::tools::Tools;

pub struct Link {
    state: Mutex<State>,
    /// As the vault last offered them.
    pub tools: watch::Sender<Arc<Tools>>,
    input_ended: SetOnce<()>,
    gone: SetOnce<()>,
}

struct State {
    vault: Option<Sender<ToVault>>,
    calls: HashMap<u64, mpsc::UnboundedSender<Event>>,
    last_id: u64,
    last_client: String,
}

pub enum Event {
    Progress(Progress),
    Reply(Reply),
    /// The tools are now up to date, and nothing else was done.
    CaughtUp,
}

/// A call in the vault. Dropping it before its reply cancels it.
pub struct Pending<'a> {
    link: &'a Link,
    id: u64,
    events: mpsc::UnboundedReceiver<Event>,
}

impl Link {
    pub fn new(vault: Sender<ToVault>, tools: Tools) -> Self {
        let state = State { vault: Some(vault), calls: HashMap::new(), last_id: 0, last_client: String::new() };
        Self {
            state: Mutex::new(state),
            tools: watch::Sender::new(Arc::new(tools)),
            input_ended: SetOnce::new(),
            gone: SetOnce::new(),
        }
    }

    pub fn current_tools(&self) -> Arc<Tools> {
        self.tools.borrow().clone()
    }

    /// With no `client`, the call is put down to the last one seen. `judged_by` is the version of the rules, if any.
    pub fn call(&self, client: Option<&str>, verdict: Verdict, judged_by: Option<u64>) -> Pending<'_> {
        if let Some(client) = client {
            text::prefix(client, limits::NAME_BYTES).clone_into(&mut self.state().last_client);
        }
        let client = self.state().last_client.clone();
        self.ask(|id| verdict.into_message(id, client, judged_by))
    }

    pub async fn catch_up(&self) {
        self.ask(|id| ToVault::CatchUp { id }).finish().await;
    }

    fn ask(&self, message_with_id: impl FnOnce(u64) -> ToVault) -> Pending<'_> {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let (events, received) = mpsc::unbounded_channel();
        if state.send(&message_with_id(id)) {
            state.calls.insert(id, events);
        }
        Pending { link: self, id, events: received }
    }

    /// Hands each of the vault's messages to its call, until the vault ends.
    pub async fn deliver(&self, mut vault: Receiver<ToBroker>, output: &Output) {
        loop {
            let (call, event) = match vault.receive().await {
                Ok(Some(ToBroker::Progress { id, progress })) => {
                    (self.state().calls.get(&id).cloned(), Event::Progress(progress))
                }
                Ok(Some(ToBroker::Reply { id, reply })) => (self.state().calls.remove(&id), Event::Reply(reply)),
                Ok(Some(ToBroker::Current { id, offer })) if self.take_up(&offer).is_ok() => {
                    (self.state().calls.remove(&id), Event::CaughtUp)
                }
                Ok(Some(ToBroker::Offer(offer))) if self.take_up(&offer).is_ok() => continue,
                _ => break,
            };
            if let Some(call) = call {
                let _ = call.send(event);
            }
            // Large replies stay with the vault while the client reads nothing, and so hold it back.
            if vault.last_length() > limits::RESULT_BYTES {
                tokio::select! {
                    () = output.flush() => {}
                    () = vault.hung_up() => {}
                }
            }
        }
        self.hang_up();
        self.state().calls.clear();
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
        self.state().send(&ToVault::InputEnded);
        let _ = self.input_ended.set(());
    }

    pub async fn input_ended(&self) {
        self.input_ended.wait().await;
    }

    pub fn hang_up(&self) {
        self.state().vault = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

impl State {
    fn send(&self, message: &ToVault) -> bool {
        self.vault.as_ref().is_some_and(|vault| vault.send(message).is_ok())
    }
}

impl Pending<'_> {
    /// `None` if the vault ended first.
    pub async fn next(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    pub async fn finish(mut self) {
        while self.next().await.is_some() {}
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let mut state = self.link.state();
        if state.calls.remove(&self.id).is_some() {
            state.send(&ToVault::Cancel { id: self.id });
        }
    }
}
