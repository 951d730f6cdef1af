//! The rest of a request's body, on its way to the vault.

use anyhow::Result;
use client::StreamSender;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use protocol::limits::CHUNK_BYTES;

use crate::response::discard;

pub async fn run(mut body: Incoming, upload: StreamSender) {
    // After a failure the call has ended, and the program is about to get the reason.
    if send_all(&mut body, &upload).await.is_err() {
        discard(body).await;
    }
}

async fn send_all(body: &mut Incoming, upload: &StreamSender) -> Result<()> {
    while let Some(frame) = body.frame().await {
        // With no end sent, the upstream does not take a part for the whole.
        let frame = frame.inspect_err(|_| upload.cancel_exchange())?;
        for chunk in frame.into_data().unwrap_or_default().chunks(CHUNK_BYTES) {
            upload.send_data(chunk.to_vec()).await?;
        }
    }
    upload.send_data(Vec::new()).await
}
