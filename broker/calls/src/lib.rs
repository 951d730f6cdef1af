//! A broker's calls in the vault: each gets an id, and the frames that answer it. Both brokers use this.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use channel::{Receiver, Sender};
use protocol::mcp::{Ending, FromServer};
use protocol::message::{Offer, Progress, Reply, ToBroker, ToVault};
use protocol::program::ReplyHead;
use tokio::sync::{Semaphore, mpsc};

#[derive(Clone)]
pub struct Calls(Arc<Mutex<State>>);

struct State {
    vault: Option<Sender<ToVault>>,
    waiting: HashMap<u64, Waiting>,
    last_id: u64,
}

struct Waiting {
    events: mpsc::UnboundedSender<Event>,
    upload_room: Arc<Semaphore>,
}

pub enum Event {
    Progress(Progress),
    Head(ReplyHead),
    Chunk(Vec<u8>),
    Reply(Reply),
    /// The rules are now up to date, and nothing else was done.
    CaughtUp,
}

/// A call in the vault. Dropping it before its reply cancels it.
pub struct Pending {
    pub events: mpsc::UnboundedReceiver<Event>,
    upload: Upload,
}

/// The way for a program's body into its call.
#[derive(Clone)]
pub struct Upload {
    calls: Calls,
    id: u64,
    room: Arc<Semaphore>,
}

impl Calls {
    pub fn new(vault: Sender<ToVault>) -> Self {
        Self(Arc::new(Mutex::new(State { vault: Some(vault), waiting: HashMap::new(), last_id: 0 })))
    }

    pub fn begin(&self, message_with_id: impl FnOnce(u64) -> ToVault) -> Pending {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let (events, received) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(0));
        if state.send(&message_with_id(id), Vec::new()) {
            state.waiting.insert(id, Waiting { events, upload_room: room.clone() });
        }
        Pending { events: received, upload: Upload { calls: self.clone(), id, room } }
    }

    /// For a message that has no answer.
    pub fn tell(&self, message: &ToVault) {
        self.state().send(message, Vec::new());
    }

    /// Hands the vault's next message to its call, or returns it if it is a guarded server's. It fails once the vault has ended.
    pub async fn deliver_next(
        &self,
        vault: &mut Receiver<ToBroker>,
        take_up: impl Fn(&Offer) -> Result<()>,
    ) -> Result<Option<FromServer>> {
        let (id, event) = match vault.receive().await?.context("the vault has ended")? {
            ToBroker::Hello(_) => bail!("the vault greeted twice"),
            ToBroker::Offer(offer) => return take_up(&offer).map(|()| None),
            ToBroker::FromServer(said) => return Ok(Some(said)),
            ToBroker::More { id } => {
                if let Some(call) = self.state().waiting.get(&id) {
                    call.upload_room.add_permits(1);
                }
                return Ok(None);
            }
            ToBroker::Current { id, offer } => take_up(&offer).map(|()| (id, Event::CaughtUp))?,
            ToBroker::Progress { id, progress } => (id, Event::Progress(progress)),
            ToBroker::Head { id, head } => (id, Event::Head(head)),
            ToBroker::Chunk { id, length } => (id, Event::Chunk(vault.receive_chunk(length).await?)),
            ToBroker::Reply { id, reply } => (id, Event::Reply(reply)),
        };
        let is_last = matches!(event, Event::Reply(_) | Event::CaughtUp);
        let mut state = self.state();
        if let Some(call) = state.waiting.get(&id) {
            let _ = call.events.send(event);
        }
        if is_last {
            state.waiting.remove(&id);
        }
        Ok(None)
    }

    /// Nothing more is sent, and the vault then ends.
    pub fn hang_up(&self) {
        self.state().vault = None;
    }

    /// For when the vault has ended. Every call's events end with no reply.
    pub fn abandon_all(&self) {
        self.hang_up();
        self.state().waiting.clear();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl State {
    fn send(&self, message: &ToVault, chunk: Vec<u8>) -> bool {
        self.vault.as_ref().is_some_and(|vault| vault.send_with_chunk(message, chunk).is_ok())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.upload_room.close();
    }
}

impl Pending {
    pub fn upload(&self) -> Upload {
        self.upload.clone()
    }

    /// Lets the vault send another chunk of the reply.
    pub fn make_room(&self) {
        let Upload { calls, id, .. } = &self.upload;
        let state = calls.state();
        if state.waiting.contains_key(id) {
            state.send(&ToVault::More { id: *id }, Vec::new());
        }
    }

    /// Says what has become of a request to a guarded server.
    pub fn end_request(&self, id: &str, ending: Ending) {
        let Upload { calls, id: call, .. } = &self.upload;
        calls.tell(&ToVault::RequestEnded { call: *call, id: id.to_owned(), ending });
    }

    pub async fn finish(mut self) {
        while self.events.recv().await.is_some() {}
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.upload.cancel_call();
    }
}

impl Upload {
    /// Waits until the vault asks for the body, which it does only for an authorized call. Fails if the call ends first.
    pub async fn wanted(&self) -> Result<()> {
        Ok(self.room.acquire().await.map(drop)?)
    }

    /// An empty chunk ends the body. Fails if the call ends first.
    pub async fn send(&self, chunk: Vec<u8>) -> Result<()> {
        self.room.acquire().await?.forget();
        self.calls.state().send(&ToVault::Chunk { id: self.id, length: chunk.len() }, chunk);
        Ok(())
    }

    pub fn cancel_call(&self) {
        let mut state = self.calls.state();
        if state.waiting.remove(&self.id).is_some() {
            state.send(&ToVault::Cancel { id: self.id }, Vec::new());
        }
    }
}
