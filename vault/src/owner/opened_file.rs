//! A transfer's local file. The vault can open no file of the user's, so a desk does.

use anyhow::{Context, Result, anyhow};
use protocol::desk::{LocalPath, Task};
use protocol::operation::Direction;
use upstream::LocalFile;

use super::desk::{Desk, StartedTask};

/// A download is dropped with this, unless it is finished.
pub(crate) struct OpenedFile<'a> {
    pub file: LocalFile,
    direction: Direction,
    task: StartedTask<'a>,
}

impl<'a> OpenedFile<'a> {
    pub async fn open(desk: &'a Desk, local: LocalPath) -> Result<Self> {
        let label = format!("local {}", local.path);
        let direction = local.direction;
        let mut task = desk.start(&state::crypto::nonce(), Task::Open(local));
        let reply = task.reply().await;
        reply.answer.map_err(|problem| anyhow!("{label}: {problem}"))?;
        let file = reply.file.context("the desk sent no file")?.into_regular().await.context(label)?;
        Ok(Self { file, direction, task })
    }

    /// Gives a download its name.
    pub async fn finish(self) -> Result<()> {
        if self.direction == Direction::Get {
            self.task.go_on(Task::FinishDownload).answer().await.map_err(anyhow::Error::msg)?;
        }
        Ok(())
    }
}
