//! Reading what a call would upload before the owner is asked, so that a yes covers what the prompt showed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use policy::{Checked, Preset};
use protocol::limits::BODY_BYTES;
use protocol::operation::Direction;
use protocol::program::{ProgramBody, Rest};
use upstream::Program;

use crate::owner::{Desk, OpenedFile};

/// Of what is too large to show, enough for its start to be shown with no half of a secret in it.
const START_BYTES: usize = 16 << 10;
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A file as the owner is shown it.
pub(crate) struct FilePreview {
    pub length: u64,
    /// All of it, unless it is too large to show.
    pub start: Arc<[u8]>,
}

/// One for each file that the call sends, in the order of its local paths. Together they hold about one body's worth.
pub(crate) async fn of_files(desk: &Desk, preset: &Preset, checked: &Checked) -> Result<Vec<FilePreview>> {
    let mut previews = Vec::new();
    let mut free_bytes = BODY_BYTES as u64;
    for path in checked.request().local_paths().into_iter().filter(|path| path.direction == Direction::Put) {
        let opened = OpenedFile::open(desk, preset, path).await?;
        let length = opened.file.length();
        let read = if length <= free_bytes { length } else { length.min(START_BYTES as u64) };
        free_bytes = free_bytes.saturating_sub(read);
        let start = tokio::time::timeout(TIME_LIMIT, opened.file.read_at(0, read)).await;
        previews.push(FilePreview { length, start: start.context("the local file does not answer")??.into() });
    }
    Ok(previews)
}

/// Reads on in a program's body: to its end, unless it is too large to show.
pub(crate) async fn read_body(body: &mut ProgramBody, program: &dyn Program) -> Result<()> {
    let is_too_large = body.length().is_some_and(|length| length > BODY_BYTES as u64);
    let most_bytes = if is_too_large { START_BYTES } else { BODY_BYTES };
    let reading = async {
        while body.rest != Rest::Nothing && body.start.len() <= most_bytes {
            let chunk = program.next_chunk().await?;
            body.rest = match body.rest {
                Rest::Bytes(rest) if chunk.is_empty() => {
                    ensure!(rest == 0, "the body is shorter than it said");
                    Rest::Nothing
                }
                Rest::Bytes(rest) => {
                    Rest::Bytes(rest.checked_sub(chunk.len() as u64).context("the body is longer than it said")?)
                }
                _ if chunk.is_empty() => Rest::Nothing,
                unknown => unknown,
            };
            body.start.extend(chunk);
        }
        Ok(())
    };
    let too_slow = || {
        format!("the body did not arrive within {} s. It must be read before the user is asked", TIME_LIMIT.as_secs())
    };
    tokio::time::timeout(TIME_LIMIT, reading).await.ok().with_context(too_slow)?
}
