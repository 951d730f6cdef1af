//! A program's body on its way to the upstream.

use anyhow::{Error, Result, anyhow, ensure};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use policy::ProgramRequest;
use tokio::sync::mpsc;

use super::silence::Silence;
use crate::http::client::Body;
use crate::program::Program;

/// Feeds the body that the connection's own task sends.
pub(super) struct Upload(mpsc::Sender<Part>);

enum Part {
    Bytes(Bytes),
    End,
}

impl Upload {
    /// If the upload is dropped before its end, the body fails. So an upstream never takes a part for the whole.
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

    /// Also ends well if the upstream wants no more.
    pub async fn run(self, program: &dyn Program, checked: &ProgramRequest, silence: &Silence) -> Result<()> {
        let mut scan = checked.scan.clone();
        let mut chunk = checked.body.start.clone();
        let mut length = 0;
        loop {
            length += chunk.len() as u64;
            ensure!(checked.body.length().is_none_or(|stated| length <= stated), "the body is longer than it said");
            if self.0.send(Part::Bytes(chunk.into())).await.is_err() {
                return Ok(());
            }
            silence.restart();
            chunk = program.next_chunk().await?;
            if chunk.is_empty() {
                let _ = self.0.send(Part::End).await;
                return Ok(());
            }
            if let Some(scan) = &mut scan {
                scan.check_chunk(&chunk).map_err(Error::msg)?;
            }
        }
    }
}
