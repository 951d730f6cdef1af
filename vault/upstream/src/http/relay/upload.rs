//! A program's body on its way to the upstream.

use anyhow::{Error, Result, ensure};
use policy::ProgramRequest;

use super::silence::Silence;
use crate::http::body_feed::BodyFeed;
use crate::program::Program;
use crate::traffic::Traffic;

/// Also ends well if the upstream wants no more.
pub(super) async fn run(
    feed: BodyFeed,
    program: &dyn Program,
    checked: &ProgramRequest,
    silence: &Silence,
    traffic: &Traffic,
) -> Result<()> {
    let mut scan = checked.scan.clone();
    let mut chunk = checked.body.start.clone();
    let mut length = 0;
    loop {
        length += chunk.len() as u64;
        ensure!(checked.body.length().is_none_or(|stated| length <= stated), "the body is longer than it said");
        traffic.add_sent(chunk.len());
        if !feed.send(chunk).await {
            return Ok(());
        }
        silence.restart();
        chunk = program.next_chunk().await?;
        if chunk.is_empty() {
            feed.end().await;
            return Ok(());
        }
        if let Some(scan) = &mut scan {
            scan.check_chunk(&chunk).map_err(Error::msg)?;
        }
    }
}
