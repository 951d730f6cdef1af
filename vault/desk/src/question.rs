//! One task or prompt, from the vault's `Start` to its `Close`.

use std::sync::Arc;

use anyhow::Result;
use channel::Sender;
use protocol::desk::{DeskError, DeskReply, FromDesk, TaskOutcome};
use protocol::prompt::{Choice, Prompt};
use tokio::sync::SetOnce;

/// The way back to the vault, for one task.
pub struct TaskHandle {
    pub nonce: String,
    pub vault: Sender<FromDesk>,
    /// Set when the vault closes the task.
    pub closed: Arc<SetOnce<TaskOutcome>>,
}

pub struct Question {
    pub task: TaskHandle,
    pub prompt: Prompt,
    /// How long the vault waits for the answer.
    pub seconds: u64,
}

impl TaskHandle {
    pub fn reply(&self, result: Result<DeskReply>) {
        let _ = self.vault.send(&FromDesk { nonce: self.nonce.clone(), result: result.map_err(DeskError::from) });
    }
}

impl Question {
    /// Sends the vault the choice that `press` gives, unless the vault closes the question first.
    pub async fn reply_with(&self, press: impl Future<Output = Result<Choice>>) -> Result<()> {
        if let Some(choice) = self.unless_closed(press).await? {
            self.task.reply(Ok(DeskReply::Pressed(choice)));
        }
        Ok(())
    }

    /// The result of `work`, or `None` if the vault closes the question first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        tokio::select! {
            result = work => result.map(Some),
            _ = self.task.closed.wait() => Ok(None),
        }
    }
}
