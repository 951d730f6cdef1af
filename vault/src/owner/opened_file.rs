//! A transfer's local file. The vault can open no file of the user's, so a desk does.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use policy::Preset;
use protocol::desk::{LocalPath, Task};
use protocol::operation::Direction;
use upstream::{DEFAULT_FILE_TIME_LIMIT, LocalFile};

use super::desk::{Desk, StartedTask};

/// Dropping this deletes a download that was not finished.
pub(crate) struct OpenedFile<'a> {
    pub file: LocalFile,
    pub direction: Direction,
    task: StartedTask<'a>,
    time_limit: Duration,
}

impl<'a> OpenedFile<'a> {
    pub async fn open(desk: &'a Desk, preset: &Preset, local: LocalPath) -> Result<Self> {
        let time_limit = preset.timeout.unwrap_or(DEFAULT_FILE_TIME_LIMIT);
        let label = format!("local {}", local.path);
        let direction = local.direction;
        let mut task = desk.start(&state::crypto::nonce(), Task::Open(local));
        let opening = async {
            let reply = task.reply().await;
            reply.result.context(label.clone())?;
            reply.file.context("the desk sent no file")?.into_regular().await.context(label)
        };
        let file = within(time_limit, opening).await?;
        Ok(Self { file, direction, task, time_limit })
    }

    /// Renames a download into place.
    pub async fn finish(self) -> Result<()> {
        if self.direction == Direction::Get {
            let mut task = self.task.continue_with(Task::FinishDownload);
            within(self.time_limit, async { Ok(task.result().await?) }).await?;
        }
        Ok(())
    }
}

/// A service's client has a desk of its own, which may never answer.
async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| {
        anyhow!("timed out after {} s (the preset's `timeout_seconds`), waiting for the local file", limit.as_secs())
    })?
}
