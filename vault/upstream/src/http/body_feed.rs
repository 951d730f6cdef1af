//! Feeding a request's body to the connection's own task, chunk by chunk.

use anyhow::anyhow;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use tokio::sync::mpsc;

use super::client::Body;

pub(super) struct BodyFeed(mpsc::Sender<Part>);

enum Part {
    Bytes(Bytes),
    End,
}

impl BodyFeed {
    /// If the feed is dropped before its end, the body fails. So an upstream never takes a part for the whole.
    pub fn new() -> (Self, Body) {
        let (parts, mut received) = mpsc::channel(1);
        let frames = futures_util::stream::poll_fn(move |context| {
            received.poll_recv(context).map(|part| match part {
                Some(Part::Bytes(bytes)) => Some(Ok(Frame::data(bytes))),
                Some(Part::End) => None,
                None => Some(Err(anyhow!("the upload was cut"))),
            })
        });
        (Self(parts), StreamBody::new(frames).boxed_unsync())
    }

    /// False if the upstream wants no more.
    pub async fn send(&self, chunk: Vec<u8>) -> bool {
        self.0.send(Part::Bytes(chunk.into())).await.is_ok()
    }

    pub async fn end(self) {
        let _ = self.0.send(Part::End).await;
    }
}
