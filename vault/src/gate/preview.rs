//! Reading what a call would upload before the owner is asked, so that a yes covers what the prompt showed.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use policy::{Checked, Preset};
use protocol::limits::{BODY_BYTES, PREVIEW_BYTES};
use protocol::operation::Direction;

use crate::owner::{Desk, OpenedFile};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// A file as the owner is shown it.
pub(crate) struct FilePreview {
    pub length: u64,
    /// All of it, unless it is too large to show.
    pub start: Arc<[u8]>,
}

/// Gives a preview of each file that the call sends, in the order of its local paths. Together they hold about one body's worth.
pub(crate) async fn of_files(desk: &Desk, preset: &Preset, checked: &Checked) -> Result<Vec<FilePreview>> {
    let mut previews = Vec::new();
    let mut free_bytes = BODY_BYTES as u64;
    for path in checked.request().local_paths().into_iter().filter(|path| path.direction == Direction::Put) {
        let opened = OpenedFile::open(desk, preset, path).await?;
        let length = opened.file.length();
        let read = if length <= free_bytes { length } else { length.min(PREVIEW_BYTES as u64) };
        free_bytes = free_bytes.saturating_sub(read);
        let start = tokio::time::timeout(TIME_LIMIT, opened.file.read_at(0, read)).await;
        previews.push(FilePreview { length, start: start.context("the local file does not answer")??.into() });
    }
    Ok(previews)
}
