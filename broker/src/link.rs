//! The broker's end of the socket to the vault.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use channel::{Receiver, Sender};
use protocol::message::{Call, Progress, Refusal, RefusalNote, Reply, ToBroker, ToVault};
use protocol::operation::Operation;
use protocol::outline::Outline;
use protocol::{limits, text};
use tokio::sync::{SetOnce, mpsc};

use crate::stdio::Output;

pub struct Link {
    state: Mutex<State>,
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
}

/// What the vault hears of a call.
pub enum Verdict {
    Approved(Operation),
    /// Only a note goes to the vault, for its log.
    Refused(Refused),
}

pub struct Refused {
    pub tool: String,
    pub preset: String,
    /// `None` if the call could not be read.
    pub outline: Option<Outline>,
    pub refusal: Refusal,
}

/// A call in the vault. Dropping it before its reply cancels it.
pub struct Pending<'a> {
    link: &'a Link,
    id: u64,
    events: mpsc::UnboundedReceiver<Event>,
}

impl Link {
    pub fn new(vault: Sender<ToVault>) -> Self {
        let state = State { vault: Some(vault), calls: HashMap::new(), last_id: 0, last_client: String::new() };
        Self { state: Mutex::new(state), gone: SetOnce::new() }
    }

    /// With no `client`, the call is put down to the last one seen.
    pub fn call(&self, client: Option<String>, verdict: Verdict) -> Pending<'_> {
        let mut state = self.state();
        if let Some(client) = client {
            text::prefix(&client, limits::NAME_BYTES).clone_into(&mut state.last_client);
        }
        state.last_id += 1;
        let id = state.last_id;
        let client = state.last_client.clone();
        let message = match verdict {
            Verdict::Approved(operation) => ToVault::Call(Box::new(Call { id, client, operation })),
            Verdict::Refused(refused) => ToVault::Refused(Box::new(refused.into_note(id, client))),
        };
        let (events, received) = mpsc::unbounded_channel();
        if state.send(&message) {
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
                Ok(Some(ToBroker::Hello(_)) | None) | Err(_) => break,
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

    pub async fn gone(&self) {
        self.gone.wait().await;
    }

    pub fn end_input(&self) {
        self.state().send(&ToVault::InputEnded);
    }

    pub fn hang_up(&self) {
        self.state().vault = None;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

impl Refused {
    pub fn unreadable(tool: &str, preset: &str, problem: String) -> Self {
        Self { tool: tool.to_owned(), preset: preset.to_owned(), outline: None, refusal: problem.into() }
    }

    /// An outline is bounded already, since its call has passed the size check.
    fn into_note(self, id: u64, client: String) -> RefusalNote {
        RefusalNote {
            id,
            client,
            tool: text::prefix(&self.tool, limits::NAME_BYTES).to_owned(),
            preset: text::prefix(&self.preset, limits::NAME_BYTES).to_owned(),
            outline: self.outline,
            refusal: Refusal { reason: text::clip(&self.refusal.reason, limits::REASON_BYTES), ..self.refusal },
        }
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
