//! A prompt that the owner has not answered, or whose answer no call has taken. It may outlive the call that opened it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use protocol::prompt::Prompt;
use state::audit::Generation;
use tokio::task::JoinSet;
use tokio::time::sleep;
use upstream::Deadline;

use super::flood::Counted;
use super::pending_rows::PendingRows;
use crate::gate::authority::Yes;
use crate::gate::preset_call::PresetCall;
use crate::owner;
use crate::process::vault::Vault;
use crate::rules::snapshot::Snapshot;
use protocol::failure::{Code, Failure};

/// How often a wait looks at the log.
pub(super) const TICK: Duration = Duration::from_millis(200);
/// How long the owner's own answer waits for its call to come back.
const LATE_ANSWER_LIFE: Duration = Duration::from_secs(300);
/// After any other end, a new call asks anew.
const OTHER_END_LIFE: Duration = Duration::from_secs(2);

/// Dropping it closes the prompt.
pub(super) struct OpenPrompt {
    pub identity: [u8; 32],
    pub asked_in: Generation,
    pub forgotten_at: Deadline,
    pub pending_rows: Arc<PendingRows>,
    /// One task, which asks.
    task: JoinSet<Ended>,
}

pub(super) struct Ended {
    pub answer: Result<Yes, Failure>,
    pub good_until: Deadline,
}

pub(super) struct Asking {
    pub vault: Arc<Vault>,
    pub snapshot: Arc<Snapshot>,
    pub call: Option<PresetCall>,
    pub prompt: Prompt,
    pub counted: Counted,
}

impl OpenPrompt {
    pub fn show(identity: [u8; 32], asking: Asking) -> Self {
        let asked_in = asking.snapshot.generation;
        let open_for = Duration::from_secs(asking.snapshot.keys.settings().approval.prompt_seconds());
        let mut task = JoinSet::new();
        let pending_rows = Arc::new(PendingRows::default());
        task.spawn(asking.run(Arc::downgrade(&pending_rows)));
        Self { identity, asked_in, forgotten_at: Deadline::after(open_for + LATE_ANSWER_LIFE), pending_rows, task }
    }

    pub async fn ended(&mut self) -> Option<Ended> {
        self.task.join_next().await?.ok()
    }
}

impl Asking {
    async fn run(self, pending_rows: Weak<PendingRows>) -> Ended {
        let Self { vault, snapshot, call, prompt, counted } = self;
        let keys = snapshot.keys.clone();
        let asked_in = snapshot.generation;
        // Its cached secrets must not live as long as a prompt may.
        drop(snapshot);
        let answer = tokio::select! {
            answer = owner::ask(&vault.home, &vault.desk, &keys, prompt) => answer,
            failure = overtaken(&vault, call.as_ref(), asked_in) => Err(failure),
        };
        drop(counted);
        if let Some(rows) = pending_rows.upgrade() {
            rows.end(&answer);
        }
        let life = match &answer {
            Ok(_) | Err(Failure { code: Code::Denied, .. }) => LATE_ANSWER_LIFE,
            Err(_) => OTHER_END_LIFE,
        };
        Ended { answer, good_until: Deadline::after(life) }
    }
}

/// Ends when a lock, a narrowing or the preset's expiry makes the question pointless.
async fn overtaken(vault: &Vault, call: Option<&PresetCall>, asked_in: Generation) -> Failure {
    loop {
        sleep(TICK).await;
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
