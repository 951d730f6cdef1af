//! A program's body on its way to the upstream.

use anyhow::{Error, Result, ensure};
use policy::ProxiedRequest;

use super::idle_timeout::IdleTimeout;
use crate::client_stream::ClientStream;
use crate::http::body_feed::{BodyFeed, Uploaded};
use crate::traffic::Traffic;

pub(super) async fn run(
    mut feed: BodyFeed,
    program: &dyn ClientStream,
    checked: &ProxiedRequest,
    idle_timeout: &IdleTimeout,
    traffic: &Traffic,
) -> Result<Uploaded> {
    let mut scan = checked.scan.clone();
    let mut chunk = checked.body.start.clone();
    let mut length = 0;
    loop {
        length += chunk.len() as u64;
        ensure!(checked.body.length().is_none_or(|stated| length <= stated), "the body is longer than it said");
        traffic.add_sent(chunk.len());
        if !feed.send(chunk).await {
            return Ok(feed.end().await);
        }
        idle_timeout.restart();
        chunk = program.next_chunk().await?;
        if chunk.is_empty() {
            return Ok(feed.end().await);
        }
        if let Some(scan) = &mut scan {
            scan.check_chunk(&chunk).map_err(Error::msg)?;
        }
    }
}
