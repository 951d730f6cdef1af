//! One exchange with the vault: what arrives in it, and the stream that goes the other way.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use anyhow::Result;
use channel::window::{ReceiveWindow, SendWindow};
use protocol::message::{Payload, Progress, Reply, StreamFrame, ToVault};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::outbox::{Outbox, locked};

pub enum Event {
    Progress(Progress),
    Payload(Payload),
    Reply(Reply),
    /// The rules are now up to date, and nothing else was done. A call that outdated rules refused must be judged again.
    CaughtUp,
}

/// Dropping it before its reply cancels it.
pub struct Exchange {
    events: mpsc::UnboundedReceiver<Event>,
    receive_window: ReceiveWindow,
    sender: StreamSender,
}

/// The stream to the vault.
#[derive(Clone)]
pub struct StreamSender {
    id: u64,
    window: Arc<SendWindow>,
    exchanges: Exchanges,
}

/// The exchanges that have no reply yet.
#[derive(Clone)]
pub(crate) struct Exchanges {
    pub outbox: Outbox,
    table: Arc<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, OpenExchange>,
    last_id: u64,
}

struct OpenExchange {
    events: mpsc::UnboundedSender<Event>,
    send_window: Arc<SendWindow>,
}

impl Exchanges {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, table: Arc::default() }
    }

    /// If the frame cannot be sent, the exchange's events end at once.
    pub fn open(&self, frame_with_id: impl FnOnce(u64) -> ToVault) -> Exchange {
        let mut table = locked(&self.table);
        table.last_id += 1;
        let id = table.last_id;
        let (events, received) = mpsc::unbounded_channel();
        let window = Arc::new(SendWindow::unopened());
        let open = OpenExchange { events, send_window: window.clone() };
        if self.outbox.send(&frame_with_id(id), Vec::new()) {
            table.open.insert(id, open);
        }
        let sender = StreamSender { id, window, exchanges: self.clone() };
        Exchange { events: received, receive_window: ReceiveWindow::already_open(), sender }
    }

    /// An event may cross the cancellation of its exchange, and is then dropped.
    pub fn deliver(&self, id: u64, event: Event) {
        let is_last = matches!(event, Event::Reply(_) | Event::CaughtUp);
        let mut table = locked(&self.table);
        if let Some(open) = table.open.get(&id) {
            let _ = open.events.send(event);
        }
        if is_last {
            table.open.remove(&id);
        }
    }

    pub fn widen_window(&self, id: u64, bytes: usize) -> Result<()> {
        locked(&self.table).open.get(&id).map_or(Ok(()), |open| open.send_window.widen(bytes))
    }

    /// Every exchange's events end with no reply.
    pub fn abandon_all(&self) {
        self.outbox.hang_up();
        locked(&self.table).open.clear();
    }
}

impl Drop for OpenExchange {
    fn drop(&mut self) {
        self.send_window.close();
    }
}

impl Exchange {
    pub fn id(&self) -> u64 {
        self.sender.id
    }

    pub fn sender(&self) -> &StreamSender {
        &self.sender
    }

    /// `None` after the reply, or if the vault has ended. Taking a payload lets the vault send more.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let event = ready!(self.events.poll_recv(context));
        if let Some(Event::Payload(payload)) = &event {
            self.receive_window.consume(payload.cost());
            if let Some(bytes) = self.receive_window.take_update() {
                self.sender.send_frame(StreamFrame::WindowUpdate { bytes }, Vec::new());
            }
        }
        Poll::Ready(event)
    }

    pub async fn next(&mut self) -> Option<Event> {
        poll_fn(|context| self.poll_next(context)).await
    }

    /// Passes over progress and payloads. `None` if the exchange ends with no reply.
    pub async fn reply(mut self) -> Option<Reply> {
        loop {
            if let Event::Reply(reply) = self.next().await? {
                return Some(reply);
            }
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.sender.cancel_exchange();
    }
}

impl StreamSender {
    /// Whether the vault has asked for the stream, which it does only for a call that is authorized or being shown.
    pub fn has_room(&self) -> bool {
        self.window.has_room()
    }

    pub fn has_ended(&self) -> bool {
        !locked(&self.exchanges.table).open.contains_key(&self.id)
    }

    /// Fails if the exchange ends first.
    pub async fn wait_for_room(&self) -> Result<()> {
        self.window.wait_for_room().await
    }

    /// An empty chunk ends the data. Fails if the exchange ends first.
    pub async fn send_data(&self, chunk: Vec<u8>) -> Result<()> {
        self.send(Payload::Data(chunk)).await
    }

    pub async fn send_message(&self, message: &impl Serialize) -> Result<()> {
        self.send(Payload::Message(serde_json::value::to_raw_value(message)?)).await
    }

    pub fn cancel_exchange(&self) {
        if locked(&self.exchanges.table).open.remove(&self.id).is_some() {
            self.exchanges.outbox.send(&ToVault::Cancel { id: self.id }, Vec::new());
        }
    }

    async fn send(&self, payload: Payload) -> Result<()> {
        self.window.reserve(payload.cost()).await?;
        let (frame, chunk) = payload.into_frame();
        self.send_frame(frame, chunk);
        Ok(())
    }

    fn send_frame(&self, frame: StreamFrame, chunk: Vec<u8>) {
        self.exchanges.outbox.send(&ToVault::Stream { id: self.id, frame }, chunk);
    }
}
