//! One prompt, from the vault's `Start` to its `Close`.

use std::sync::Arc;

use anyhow::Result;
use channel::Sender;
use protocol::desk::{Answer, FromDesk};
use protocol::prompt::{Choice, Prompt};
use tokio::sync::SetOnce;

const LONGEST_PROBLEM: usize = 1000;

/// The way back to the vault, for one task.
pub struct TaskHandle {
    pub nonce: String,
    pub vault: Sender<FromDesk>,
    /// Set to the task's outcome when the vault closes it.
    pub closed: Arc<SetOnce<String>>,
}

pub struct Question {
    pub task: TaskHandle,
    pub prompt: Prompt,
    pub seconds: u64,
}

impl TaskHandle {
    pub fn reply(&self, answer: Result<Answer>) {
        let answer = answer.map_err(|error| protocol::text::clip(&format!("{error:#}"), LONGEST_PROBLEM));
        let _ = self.vault.send(&FromDesk { nonce: self.nonce.clone(), answer });
    }
}

impl Question {
    /// Passes on what `press` gives, unless the vault closes the question first.
    pub async fn reply_with(&self, press: impl Future<Output = Result<Choice>>) -> Result<()> {
        if let Some(choice) = self.unless_closed(press).await? {
            self.task.reply(Ok(Answer::Pressed(choice)));
        }
        Ok(())
    }

    /// `None` if the vault closes the question first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
        tokio::select! {
            result = work => result.map(Some),
            _ = self.task.closed.wait() => Ok(None),
        }
    }
}
