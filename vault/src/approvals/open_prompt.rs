//! A prompt that the owner has not answered, or whose answer no call has taken. A prompt may outlive its call.

use std::sync::{Arc, Weak};
use std::time::Duration;

use protocol::failure::{Code, Failure};
use protocol::prompt::Prompt;
use state::audit::Generation;
use tokio::task::JoinSet;
use tokio::time::sleep;
use upstream::Deadline;

use super::flood::PromptSlot;
use super::pending_rows::PendingRows;
use crate::gate::authority::Yes;
use crate::gate::preset_call::PresetCall;
use crate::owner;
use crate::process::vault::Vault;
use crate::rules::snapshot::Snapshot;

/// How often a waiting call looks at the log.
pub(super) const LOG_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long the owner's yes or no is kept for the call to be made again.
const ANSWER_LIFETIME: Duration = Duration::from_secs(300);
/// How long a time-out or another failure is kept. After that, the same call opens a new prompt.
const FAILURE_LIFETIME: Duration = Duration::from_secs(2);

/// Dropping this closes the prompt.
pub(super) struct OpenPrompt {
    /// The digest of the call that the prompt is about.
    pub identity: [u8; 32],
    pub asked_in: Generation,
    pub discard_at: Deadline,
    pub pending_rows: Arc<PendingRows>,
    /// The one task that asks the owner. Dropping a `JoinSet` aborts its tasks.
    task: JoinSet<PromptResult>,
}

pub(super) struct PromptResult {
    pub answer: Result<Yes, Failure>,
    pub valid_until: Deadline,
}

pub(super) struct PromptTask {
    pub vault: Arc<Vault>,
    pub snapshot: Arc<Snapshot>,
    pub call: Option<PresetCall>,
    pub prompt: Prompt,
    pub slot: PromptSlot,
}

impl OpenPrompt {
    pub fn show(identity: [u8; 32], prompt_task: PromptTask) -> Self {
        let asked_in = prompt_task.snapshot.generation;
        let open_for = Duration::from_secs(prompt_task.snapshot.keys.settings().approval.prompt_seconds());
        let mut task = JoinSet::new();
        let pending_rows = Arc::new(PendingRows::default());
        task.spawn(prompt_task.run(Arc::downgrade(&pending_rows)));
        Self { identity, asked_in, discard_at: Deadline::after(open_for + ANSWER_LIFETIME), pending_rows, task }
    }

    pub async fn result(&mut self) -> Option<PromptResult> {
        self.task.join_next().await?.ok()
    }
}

impl PromptTask {
    async fn run(self, pending_rows: Weak<PendingRows>) -> PromptResult {
        let Self { vault, snapshot, call, prompt, slot } = self;
        let keys = snapshot.keys.clone();
        let asked_in = snapshot.generation;
        // The snapshot's cached secrets must not live as long as a prompt may.
        drop(snapshot);
        let answer = tokio::select! {
            answer = owner::ask(&vault.home, &vault.desk, &keys, prompt) => answer,
            failure = wait_until_obsolete(&vault, call.as_ref(), asked_in) => Err(failure),
        };
        drop(slot);
        if let Some(rows) = pending_rows.upgrade() {
            rows.end(&answer);
        }
        let lifetime = match &answer {
            Ok(_) | Err(Failure { code: Code::Denied, .. }) => ANSWER_LIFETIME,
            Err(_) => FAILURE_LIFETIME,
        };
        PromptResult { answer, valid_until: Deadline::after(lifetime) }
    }
}

/// Returns when a lock, a narrowing or the preset's expiry makes the question pointless.
async fn wait_until_obsolete(vault: &Vault, call: Option<&PresetCall>, asked_in: Generation) -> Failure {
    loop {
        sleep(LOG_POLL_INTERVAL).await;
        if matches!(vault.log.locked_since(asked_in), Ok(true)) {
            return locked_meanwhile();
        }
        if let Some(call) = call
            && let Ok(snapshot) = vault.snapshot().await
            && let Err(failure) = snapshot.check_call(call)
        {
            return failure;
        }
    }
}

pub(super) fn locked_meanwhile() -> Failure {
    Failure::refused("mcp-warden was locked while this call waited for approval")
}
