//! Feeding a request's body to the connection's own task, chunk by chunk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::anyhow;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use tokio::sync::mpsc;

use super::client::Body;

pub(super) struct BodyFeed {
    parts: mpsc::Sender<Part>,
    offered_bytes: u64,
    /// How many of the offered bytes the connection has taken.
    taken_bytes: Arc<AtomicU64>,
}

enum Part {
    Bytes(Bytes),
    End,
}

/// How an upload ended, if it did not fail.
#[derive(Clone, Copy)]
pub(super) enum Uploaded {
    Whole,
    /// The upstream wanted no more after this many bytes. That is right for a refusal, and a loss beside a success.
    Partly(u64),
}

impl BodyFeed {
    /// If the feed is dropped before its end, the body fails. So an upstream never takes a part for the whole.
    pub fn new() -> (Self, Body) {
        let (parts, mut received) = mpsc::channel(1);
        let taken_bytes = Arc::new(AtomicU64::new(0));
        let feed = Self { parts, offered_bytes: 0, taken_bytes: taken_bytes.clone() };
        let frames = futures_util::stream::poll_fn(move |context| {
            received.poll_recv(context).map(|part| match part {
                Some(Part::Bytes(bytes)) => {
                    taken_bytes.fetch_add(bytes.len() as u64, Ordering::Relaxed);
                    Some(Ok(Frame::data(bytes)))
                }
                Some(Part::End) => None,
                None => Some(Err(anyhow!("the upload was cut"))),
            })
        });
        (feed, StreamBody::new(frames).boxed_unsync())
    }

    /// False if the upstream wants no more.
    pub async fn send(&mut self, chunk: Vec<u8>) -> bool {
        self.offered_bytes += chunk.len() as u64;
        chunk.is_empty() || self.parts.send(Part::Bytes(chunk.into())).await.is_ok()
    }

    /// Ends the body, after the last chunk or after a chunk that the upstream did not want.
    pub async fn end(self) -> Uploaded {
        // The channel holds one part, so this waits until the last chunk is taken or the connection has gone.
        let _ = self.parts.send(Part::End).await;
        match self.taken_bytes.load(Ordering::Relaxed) {
            taken if taken == self.offered_bytes => Uploaded::Whole,
            taken => Uploaded::Partly(taken),
        }
    }
}

impl Uploaded {
    /// Fails if an upstream that has reported success took only a part.
    pub fn require_whole(self) -> anyhow::Result<()> {
        match self {
            Self::Whole => Ok(()),
            Self::Partly(taken) => Err(anyhow!(
                "the upstream reports success, yet took at most {taken} bytes, which is not the whole body"
            )),
        }
    }
}
