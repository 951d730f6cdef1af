//! Typed frames over a socket to another of our processes.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::Result;
use protocol::frame::{self, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};

pub struct Receiver<M> {
    stream: BufReader<OwnedReadHalf>,
    last_length: usize,
    message: PhantomData<fn() -> M>,
}

/// Frames are queued whole, so a task that is cancelled never leaves half of one.
/// The socket's writing half is shut when the last clone is dropped.
pub struct Sender<M> {
    queue: mpsc::UnboundedSender<Queued>,
    message: PhantomData<fn(M)>,
}

struct Queued {
    frame: Vec<u8>,
    /// Dropped once the frame is written, or never will be.
    _written: oneshot::Sender<()>,
}

/// Needs a running Tokio runtime.
pub fn open<Out: Message, In: Message>(socket: std::os::unix::net::UnixStream) -> Result<(Sender<Out>, Receiver<In>)> {
    socket.set_nonblocking(true)?;
    let (reading, writing) = tokio::net::UnixStream::from_std(socket)?.into_split();
    let (queue, queued) = mpsc::unbounded_channel();
    tokio::spawn(write_all(writing, queued));
    Ok((
        Sender { queue, message: PhantomData },
        Receiver { stream: BufReader::new(reading), last_length: 0, message: PhantomData },
    ))
}

async fn write_all(mut stream: OwnedWriteHalf, mut queued: mpsc::UnboundedReceiver<Queued>) {
    while let Some(next) = queued.recv().await {
        if stream.write_all(&next.frame).await.is_err() {
            return;
        }
    }
}

impl<M: Message> Receiver<M> {
    /// How many bytes the latest message took.
    pub fn last_length(&self) -> usize {
        self.last_length
    }

    /// Waits until the peer has gone, even with frames still unread.
    pub async fn hung_up(&self) {
        while self.stream.get_ref().ready(Interest::READABLE).await.is_ok_and(|ready| !ready.is_read_closed()) {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// `None` when the peer has gone. Not cancel-safe: drop the receiver with the future.
    pub async fn receive(&mut self) -> Result<Option<M>> {
        let mut header = [0; frame::HEADER_BYTES];
        if self.stream.read_exact(&mut header).await.is_err() {
            return Ok(None);
        }
        self.last_length = frame::body_length::<M>(header)?;
        let mut body = vec![0; self.last_length];
        if self.stream.read_exact(&mut body).await.is_err() {
            return Ok(None);
        }
        Ok(Some(frame::decode(&body)?))
    }
}

impl<M: Message> Sender<M> {
    /// Queues `message`. A peer that has gone is not an error here: the receiver reports it.
    pub fn send(&self, message: &M) -> Result<Written, frame::BadFrame> {
        let (written, has_left) = oneshot::channel();
        let _ = self.queue.send(Queued { frame: frame::encode(message)?, _written: written });
        Ok(Written(has_left))
    }
}

/// Lets a sender wait for its frame to leave, so that a slow peer holds it back.
pub struct Written(oneshot::Receiver<()>);

impl Written {
    pub async fn wait(self) {
        let _ = self.0.await;
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), message: PhantomData }
    }
}
