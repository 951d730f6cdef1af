//! Typed frames over a socket to another of our processes.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod blocking;
pub mod window;

use std::marker::PhantomData;
use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::frame::{self, Message};
use protocol::limits::CHUNK_BYTES;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, BufWriter, Interest};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot};
use zeroize::Zeroizing;

const FRAMES_AT_ONCE: usize = 4;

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
    chunk: Vec<u8>,
    /// Dropped once the frame is written, or never will be.
    _written: oneshot::Sender<()>,
}

/// Needs a running Tokio runtime.
pub fn open<Out: Message, In: Message>(socket: std::os::unix::net::UnixStream) -> Result<(Sender<Out>, Receiver<In>)> {
    socket.set_nonblocking(true)?;
    let (reading, writing) = tokio::net::UnixStream::from_std(socket)?.into_split();
    let (queue, queued) = mpsc::unbounded_channel();
    tokio::spawn(write_all(BufWriter::new(writing), queued));
    Ok((
        Sender { queue, message: PhantomData },
        Receiver { stream: BufReader::new(reading), last_length: 0, message: PhantomData },
    ))
}

/// Reads no byte beyond the frame, since descriptors may follow it. The frame may hold keys, so its buffer is wiped.
pub async fn receive_unbuffered<M: Message>(stream: &mut (impl AsyncRead + Unpin)) -> Result<M> {
    let mut header = [0; frame::HEADER_BYTES];
    stream.read_exact(&mut header).await?;
    let mut body = Zeroizing::new(vec![0; frame::body_length::<M>(header)?]);
    stream.read_exact(&mut body).await?;
    Ok(frame::decode(&body)?)
}

/// Small frames that are queued together leave together, and so wake the peer once.
async fn write_all(mut stream: BufWriter<OwnedWriteHalf>, mut queued: mpsc::UnboundedReceiver<Queued>) -> Result<()> {
    let mut batch = Vec::new();
    while queued.recv_many(&mut batch, FRAMES_AT_ONCE).await > 0 {
        for next in &batch {
            stream.write_all(&next.frame).await?;
            stream.write_all(&next.chunk).await?;
        }
        stream.flush().await?;
        batch.clear();
    }
    Ok(())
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

    /// The raw bytes that the latest message announced.
    pub async fn receive_chunk(&mut self, length: usize) -> Result<Vec<u8>> {
        ensure!(length <= CHUNK_BYTES, "a chunk of {length} bytes is over the limit of {CHUNK_BYTES}");
        let mut chunk = Vec::with_capacity(length);
        let mut unread = (&mut self.stream).take(length as u64);
        while chunk.len() < length {
            ensure!(unread.read_buf(&mut chunk).await? > 0, "a chunk ended early");
        }
        Ok(chunk)
    }
}

impl<M: Message> Sender<M> {
    /// Queues `message`. A peer that has gone is not an error here: the receiver reports it.
    pub fn send(&self, message: &M) -> Result<Written, frame::BadFrame> {
        self.send_with_chunk(message, Vec::new())
    }

    /// As `send`, for a message that announces `chunk`.
    pub fn send_with_chunk(&self, message: &M, chunk: Vec<u8>) -> Result<Written, frame::BadFrame> {
        let (written, has_left) = oneshot::channel();
        let _ = self.queue.send(Queued { frame: frame::encode(message)?, chunk, _written: written });
        Ok(Written(has_left))
    }

    /// Completes once all the frames that are queued now have left.
    pub fn flush(&self) -> Written {
        let (written, has_left) = oneshot::channel();
        let _ = self.queue.send(Queued { frame: Vec::new(), chunk: Vec::new(), _written: written });
        Written(has_left)
    }
}

/// Lets a sender wait for its frame to leave, so that a slow peer holds it back.
pub struct Written(oneshot::Receiver<()>);

impl Written {
    /// It may be dropped and called again, until it has completed once.
    pub async fn wait(&mut self) {
        let _ = (&mut self.0).await;
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), message: PhantomData }
    }
}
