//! The two bodies of a program's call, in chunks between broker and vault.
//!
//! Each side sends a chunk only when the other has said that there is room, so a slow stream holds up no other.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use channel::{Sender, Written};
use futures_util::future::BoxFuture;
use protocol::limits::{CHUNK_BYTES, CHUNKS_IN_FLIGHT};
use protocol::message::ToBroker;
use redact::{RedactedBytes, RedactedHead};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{Mutex, Semaphore, mpsc};
use upstream::Program;

/// The call's end.
pub(crate) struct Streams {
    id: u64,
    broker: Sender<ToBroker>,
    request: Mutex<RequestBody>,
    reply_room: Arc<Semaphore>,
    last_chunk: Mutex<Option<Written>>,
}

struct RequestBody {
    chunks: mpsc::Receiver<Vec<u8>>,
    /// For how many chunks the broker has not been told of room.
    unannounced_room: usize,
}

/// The end of whoever reads the broker's frames.
pub(crate) struct BodySender {
    request_chunks: mpsc::Sender<Vec<u8>>,
    reply_room: Arc<Semaphore>,
}

pub(crate) fn open(id: u64, broker: Sender<ToBroker>) -> (Streams, BodySender) {
    let (request_chunks, chunks) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let reply_room = Arc::new(Semaphore::new(CHUNKS_IN_FLIGHT));
    let request = Mutex::new(RequestBody { chunks, unannounced_room: CHUNKS_IN_FLIGHT });
    let streams = Streams { id, broker, request, reply_room: reply_room.clone(), last_chunk: Mutex::default() };
    (streams, BodySender { request_chunks, reply_room })
}

impl BodySender {
    pub fn take_chunk(&self, chunk: Vec<u8>) -> Result<()> {
        let is_full = matches!(self.request_chunks.try_send(chunk), Err(TrySendError::Full(_)));
        ensure!(!is_full, "the broker sent a chunk for which there was no room");
        Ok(())
    }

    pub fn make_room(&self) -> Result<()> {
        ensure!(self.reply_room.available_permits() < CHUNKS_IN_FLIGHT, "the broker took a chunk that was never sent");
        self.reply_room.add_permits(1);
        Ok(())
    }
}

impl Streams {
    async fn send_chunk(&self, chunk: Vec<u8>) -> Result<()> {
        self.reply_room.acquire().await?.forget();
        // A broker that reports room and reads nothing fills no memory.
        let mut last_chunk = self.last_chunk.lock().await;
        if let Some(written) = last_chunk.take() {
            written.wait().await;
        }
        *last_chunk = Some(self.broker.send_with_chunk(&ToBroker::Chunk { id: self.id, length: chunk.len() }, chunk)?);
        Ok(())
    }
}

impl Program for Streams {
    fn next_chunk(&self) -> BoxFuture<'_, Result<Vec<u8>>> {
        Box::pin(async {
            let mut request = self.request.lock().await;
            for _ in 0..std::mem::replace(&mut request.unannounced_room, 1) {
                self.broker.send(&ToBroker::More { id: self.id })?.wait().await;
            }
            request.chunks.recv().await.context("the program's body ended early")
        })
    }

    fn send_head(&self, head: RedactedHead) -> Result<()> {
        self.broker.send(&ToBroker::Head { id: self.id, head: head.into_head() })?;
        Ok(())
    }

    fn send_bytes(&self, bytes: RedactedBytes) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let bytes = bytes.into_bytes();
            if (1..=CHUNK_BYTES).contains(&bytes.len()) {
                return self.send_chunk(bytes).await;
            }
            for chunk in bytes.chunks(CHUNK_BYTES) {
                self.send_chunk(chunk.to_vec()).await?;
            }
            Ok(())
        })
    }
}
