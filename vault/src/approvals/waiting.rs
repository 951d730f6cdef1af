//! A call's wait for the owner.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use protocol::failure::{Code, Failure};
use protocol::message::Progress;
use protocol::prompt::Prompt;
use tokio::sync::{Semaphore, SemaphorePermit, SetOnce};
use tokio::time::{Instant, sleep};
use upstream::locked;

use super::flood::PromptLimits;
use super::open_prompt::{LOG_POLL_INTERVAL, OpenPrompt, PromptTask, locked_meanwhile};
use super::pending_rows::EndRow;
use super::windows::Windows;
use crate::gate::authority::{Authority, Yes};
use crate::gate::subject::Subject;
use crate::owner::Channel;
use crate::process::vault::Vault;
use crate::rules::snapshot::Snapshot;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
const MOST_UPLOADS_READ_AT_ONCE: usize = 8;

pub(crate) struct Question<'a> {
    pub subject: Subject<'a>,
    /// The digest of the call. A late answer counts only for a call with the same digest.
    pub identity: [u8; 32],
    pub prompt: Prompt,
    pub snapshot: Arc<Snapshot>,
}

pub(crate) struct Approvals {
    pub windows: Windows,
    /// Prompts whose calls were told to come back.
    pending: Mutex<Vec<OpenPrompt>>,
    limits: PromptLimits,
    input_ended: SetOnce<()>,
    upload_reads: Semaphore,
}

impl Default for Approvals {
    fn default() -> Self {
        Self {
            windows: Windows::default(),
            pending: Mutex::default(),
            limits: PromptLimits::default(),
            input_ended: SetOnce::new(),
            upload_reads: Semaphore::new(MOST_UPLOADS_READ_AT_ONCE),
        }
    }
}

impl Approvals {
    /// Bounds the memory of uploads that are being read for prompts. Once its upload is read, a call
    /// gets one of the few prompts that may be open, or fails.
    pub async fn permit_to_read_upload(&self) -> anyhow::Result<SemaphorePermit<'_>> {
        Ok(self.upload_reads.acquire().await?)
    }

    /// Waits for the owner until the client would give up, and then leaves the prompt open for the identical call.
    /// `leave_pending` writes the call's pending row to the log.
    pub async fn obtain(
        &self,
        vault: &Arc<Vault>,
        question: Question<'_>,
        leave_pending: impl FnOnce() -> Result<EndRow, Failure>,
        report: &(dyn Fn(Progress) + Sync),
    ) -> Result<Authority, Failure> {
        if self.input_ended.initialized() {
            return Err(cancelled());
        }
        let keys = &question.snapshot.keys;
        let wait_limit = if question.subject.can_come_back() {
            Duration::from_secs(keys.settings().approval.call_wait_seconds())
        } else {
            Duration::MAX
        };
        let mut prompt = match self.take_pending(question.identity) {
            Some(prompt) => prompt,
            None => self.show(vault, &question)?,
        };
        let on_terminal = !matches!(Channel::in_force(keys), Channel::Desk(_));
        let started = Instant::now();
        let mut next_report = started;
        while started.elapsed() < wait_limit {
            if Instant::now() >= next_report {
                report(Progress::WaitingForOwner { seconds: started.elapsed().as_secs(), on_terminal });
                next_report += PROGRESS_INTERVAL;
            }
            tokio::select! {
                biased;
                _ = self.input_ended.wait() => return Err(cancelled()),
                Some(result) = prompt.result() => {
                    if !result.valid_until.has_passed() {
                        return self.accept(vault, question.subject, &prompt, result.answer?);
                    }
                    prompt = self.show(vault, &question)?;
                }
                () = sleep(LOG_POLL_INTERVAL) => {}
            }
            if let Some(window) = self.window_opened_meanwhile(vault, question.subject).await {
                self.limits.note_approval();
                return Ok(window);
            }
        }
        prompt.pending_rows.add(leave_pending()?);
        locked(&self.pending).push(prompt);
        let reason = format!(
            "approval is pending: the user has not yet answered {}, and nothing was sent. \
             The prompt stays open. Make the identical call again to get the answer",
            Channel::in_force(keys)
        );
        Err(Failure::new(Code::Pending, reason))
    }

    fn show(&self, vault: &Arc<Vault>, question: &Question<'_>) -> Result<OpenPrompt, Failure> {
        let task = PromptTask {
            slot: self.limits.admit(&vault.home)?,
            vault: vault.clone(),
            snapshot: question.snapshot.clone(),
            call: question.subject.call().cloned(),
            prompt: question.prompt.clone(),
        };
        Ok(OpenPrompt::show(question.identity, task))
    }

    /// A yes does not outlive a lock or a revocation, even a lock that has since ended.
    fn accept(&self, vault: &Vault, subject: Subject<'_>, prompt: &OpenPrompt, yes: Yes) -> Result<Authority, Failure> {
        self.limits.note_approval();
        let endings = vault.log.endings_since(prompt.asked_in)?;
        if endings.locked {
            return Err(locked_meanwhile());
        }
        if subject.call().is_some_and(|call| call.was_withdrawn(&endings)) {
            return Err(Failure::refused(
                "the user revoked, denied or removed the preset after this call was asked about",
            ));
        }
        Ok(Authority::Owner(yes))
    }

    async fn window_opened_meanwhile(&self, vault: &Vault, subject: Subject<'_>) -> Option<Authority> {
        let call = subject.call_for_window()?;
        let snapshot = vault.snapshot().await.ok()?;
        self.windows.find(&vault.log, &snapshot, call)
    }

    fn take_pending(&self, identity: [u8; 32]) -> Option<OpenPrompt> {
        let mut pending = locked(&self.pending);
        pending.retain(|prompt| !prompt.discard_at.has_passed());
        let index = pending.iter().position(|prompt| prompt.identity == identity)?;
        Some(pending.remove(index))
    }

    /// Called when the client's input has ended, so that nobody waits for an answer any more.
    pub fn cancel_waiting_calls(&self) {
        let _ = self.input_ended.set(());
    }

    pub async fn close_all(&self) {
        locked(&self.pending).clear();
        // The tasks close their prompts as the runtime drops them.
        tokio::task::yield_now().await;
    }
}

fn cancelled() -> Failure {
    Failure::new(Code::Cancelled, "the client closed its input before the user approved")
}
