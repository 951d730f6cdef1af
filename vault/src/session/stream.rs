//! The vault's end of an exchange's two streams.

use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use channel::window::{ReceiveWindow, SendWindow};
use channel::{Sender, Written};
use futures_util::future::BoxFuture;
use protocol::limits::CHUNK_BYTES;
use protocol::message::{Payload, StreamFrame, ToBroker};
use redact::{Redacted, RedactedBytes};
use tokio::sync::mpsc;
use upstream::{ClientStream, locked};

pub(crate) struct Stream {
    id: u64,
    client: Sender<ToBroker>,
    /// It opens only when a driver first asks, so nothing arrives for a call that is not authorized.
    receive_window: Mutex<ReceiveWindow>,
    arrivals: mpsc::UnboundedSender<Payload>,
    arrived: tokio::sync::Mutex<mpsc::UnboundedReceiver<Payload>>,
    send_window: SendWindow,
    last_sent: tokio::sync::Mutex<Option<Written>>,
}

impl Stream {
    pub fn new(id: u64, client: Sender<ToBroker>) -> Self {
        let (arrivals, arrived) = mpsc::unbounded_channel();
        Self {
            id,
            client,
            receive_window: Mutex::default(),
            arrivals,
            arrived: arrived.into(),
            send_window: SendWindow::open(),
            last_sent: tokio::sync::Mutex::default(),
        }
    }

    /// For what the client has sent. Fails if the client has ignored the window.
    pub fn deliver(&self, payload: Payload) -> Result<()> {
        ensure!(payload.length() <= CHUNK_BYTES, "the broker streamed an overlong message");
        locked(&self.receive_window).admit(payload.cost())?;
        self.arrivals.send(payload).ok().context("the stream has lost its reader")
    }

    pub fn widen_window(&self, bytes: usize) -> Result<()> {
        self.send_window.widen(bytes)
    }

    /// Waiting for the update to leave keeps a client that reads nothing from filling memory with updates.
    async fn update_window(&self, update: Option<usize>) -> Result<()> {
        if let Some(bytes) = update {
            let frame = ToBroker::Stream { id: self.id, frame: StreamFrame::WindowUpdate { bytes } };
            let mut written = self.client.send(&frame)?;
            written.wait().await;
        }
        Ok(())
    }

    async fn send(&self, payload: Payload) -> Result<()> {
        // The lock is fair, so payloads leave in the order in which they came.
        let mut last_sent = self.last_sent.lock().await;
        self.send_window.wait_for_room().await?;
        // A client that widens the window and reads nothing fills no memory.
        if let Some(written) = last_sent.as_mut() {
            written.wait().await;
            *last_sent = None;
        }
        self.send_window.reserve(payload.cost()).await?;
        let (frame, chunk) = payload.into_frame();
        *last_sent = Some(self.client.send_with_chunk(&ToBroker::Stream { id: self.id, frame }, chunk)?);
        Ok(())
    }
}

impl ClientStream for Stream {
    fn open_window(&self) -> Result<()> {
        if let Some(bytes) = locked(&self.receive_window).open() {
            self.client.send(&ToBroker::Stream { id: self.id, frame: StreamFrame::WindowUpdate { bytes } })?;
        }
        Ok(())
    }

    fn receive(&self) -> BoxFuture<'_, Result<Payload>> {
        Box::pin(async {
            self.open_window()?;
            let mut arrived = self.arrived.lock().await;
            // For the payload before this one, so that no wait lies between taking a payload and returning it.
            let update = locked(&self.receive_window).take_update();
            self.update_window(update).await?;
            let payload = arrived.recv().await.context("the stream ended early")?;
            locked(&self.receive_window).consume(payload.cost());
            Ok(payload)
        })
    }

    fn send_message(&self, message: Redacted) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.send(Payload::Message(message.into_raw())))
    }

    fn send_bytes(&self, bytes: RedactedBytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let bytes = bytes.into_bytes();
            if (1..=CHUNK_BYTES).contains(&bytes.len()) {
                return self.send(Payload::Data(bytes)).await;
            }
            for chunk in bytes.chunks(CHUNK_BYTES) {
                self.send(Payload::Data(chunk.to_vec())).await?;
            }
            Ok(())
        })
    }
}
