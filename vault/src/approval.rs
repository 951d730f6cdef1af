//! A session's open prompts, late answers and approval windows.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use protocol::message::{Call, Progress};
use protocol::prompt::Prompt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::audit::{Decision, Mark};
use crate::catalog::Entry;
use crate::gate::still_stands;
use crate::kept::Deadline;
use crate::locked;
use crate::notice::{self, Waiting};
use crate::owner::{self, Channel, Yes};
use crate::session::Session;
use crate::standing::Standing;
use crate::stop::Stop;

/// Across all servers.
const MOST_OPEN_PROMPTS: usize = 5;
/// Prompts that one session may open in a minute without getting a yes.
const MOST_UNAPPROVED_A_MINUTE: usize = 10;
const LATE_ANSWER_KEPT: Duration = Duration::from_secs(300);
const TICK: Duration = Duration::from_millis(200);
const TICKS_PER_REPORT: u32 = 15;

pub(crate) struct Question {
    /// A digest of exactly what would be sent.
    pub identity: [u8; 32],
    pub prompt: Prompt,
    pub entry: Option<Arc<Entry>>,
    pub standing: Arc<Standing>,
}

pub(crate) enum Granted {
    ByOwner(Yes),
    /// With the record of the approval that opened the window.
    ByWindow(i64),
}

#[derive(Default)]
pub(crate) struct Approvals {
    /// Prompts whose calls were told to come back.
    unattended: Mutex<Vec<Open>>,
    windows: Mutex<HashMap<(String, String), Window>>,
    unapproved: Mutex<VecDeque<Deadline>>,
    /// Held by each prompt's task, from before its notice is posted.
    open_count: Arc<()>,
}

/// Dropping it closes the prompt.
struct Open {
    identity: [u8; 32],
    asked_at: Mark,
    kept_until: Deadline,
    /// One task, which gives the answer and how long it stays good.
    task: JoinSet<(Result<Yes, Stop>, Deadline)>,
}

struct Window {
    record: i64,
    opened_at: Mark,
    ends: Deadline,
}

impl Approvals {
    /// Waits for the owner until the client would give up, and then leaves the prompt open for the identical call.
    pub async fn obtain(&self, session: &Arc<Session>, call: &Call, question: Question) -> Result<Granted, Stop> {
        let nobody_waits = || Stop::new(Decision::Cancelled, "the client closed its input before the user approved");
        if session.input_ended.initialized() {
            return Err(nobody_waits());
        }
        let (started, keys) = (Instant::now(), &question.standing.keys);
        let patience = Duration::from_secs(keys.settings().approval.call_wait_seconds());
        let mut open = self.take_unattended(question.identity).map_or_else(|| self.open(session, &question), Ok)?;
        for tick in 0u32.. {
            if tick % TICKS_PER_REPORT == 0 {
                session.report(call.id, Progress::WaitingForOwner { seconds: started.elapsed().as_secs() });
            }
            tokio::select! {
                biased;
                _ = session.input_ended.wait() => return Err(nobody_waits()),
                Some(Ok((answer, good_until))) = open.task.join_next() => {
                    if !good_until.has_passed() {
                        return self.accept(session, answer, open.asked_at);
                    }
                    open = self.open(session, &question)?;
                }
                () = sleep(TICK) => {}
            }
            if let Some(entry) = &question.entry
                && let Ok(standing) = session.vault.standing().await
                && let Some(record) = self.window(session, &standing, entry, call.operation.tool())
            {
                locked(&self.unapproved).pop_back();
                return Ok(Granted::ByWindow(record));
            }
            if started.elapsed() >= patience {
                break;
            }
        }
        locked(&self.unattended).push(open);
        let reason = format!(
            "approval is pending: the user has not yet answered {}, and nothing was sent. \
             The prompt stays open. Make the identical call again to get the answer",
            Channel::in_force(keys)
        );
        Err(Stop::new(Decision::Pending, reason))
    }

    fn accept(&self, session: &Session, answer: Result<Yes, Stop>, asked_at: Mark) -> Result<Granted, Stop> {
        let yes = answer?;
        locked(&self.unapproved).pop_back();
        if session.vault.log.locked_since(asked_at)? {
            return Err(locked_meanwhile());
        }
        Ok(Granted::ByOwner(yes))
    }

    fn take_unattended(&self, identity: [u8; 32]) -> Option<Open> {
        let mut unattended = locked(&self.unattended);
        unattended.retain(|open| !open.kept_until.has_passed());
        let index = unattended.iter().position(|open| open.identity == identity)?;
        Some(unattended.remove(index))
    }

    fn open(&self, session: &Arc<Session>, question: &Question) -> Result<Open, Stop> {
        self.count_prompt(session)?;
        let (session, counted, asked_at) = (session.clone(), self.open_count.clone(), question.standing.mark);
        let (prompt, entry, keys) = (question.prompt.clone(), question.entry.clone(), question.standing.keys.clone());
        let kept_until =
            Deadline::after(Duration::from_secs(keys.settings().approval.prompt_seconds()) + LATE_ANSWER_KEPT);
        let mut task = JoinSet::new();
        task.spawn(async move {
            let answer = tokio::select! {
                answer = owner::ask(&session.vault.home, &session.vault.desk, &keys, prompt) => answer,
                stop = overtaken(&session, entry.as_deref(), asked_at) => Err(stop),
            };
            drop(counted);
            // Only the owner's own answer is kept for later: after anything else, a new call asks anew.
            let is_answer = answer.as_ref().err().is_none_or(|stop| stop.decision == Decision::Denied);
            (answer, Deadline::after(if is_answer { LATE_ANSWER_KEPT } else { 10 * TICK }))
        });
        Ok(Open { identity: question.identity, asked_at, kept_until, task })
    }

    /// A flood of calls must not bury the owner in prompts.
    fn count_prompt(&self, session: &Session) -> Result<(), Stop> {
        let ours = Arc::strong_count(&self.open_count) - 1;
        if ours.max(notice::alive::<Waiting>(&session.vault.home).len()) >= MOST_OPEN_PROMPTS {
            let reason = format!(
                "{MOST_OPEN_PROMPTS} prompts are already waiting for the user. Call again once those are answered"
            );
            return Err(Stop::refused(reason));
        }
        let mut unapproved = locked(&self.unapproved);
        unapproved.retain(|deadline| !deadline.has_passed());
        if unapproved.len() >= MOST_UNAPPROVED_A_MINUTE {
            let reason = format!(
                "{MOST_UNAPPROVED_A_MINUTE} prompts in the last minute got no approval. Wait a minute, and talk to the user"
            );
            return Err(Stop::refused(reason));
        }
        unapproved.push_back(Deadline::after(Duration::from_secs(60)));
        Ok(())
    }

    pub fn open_window(&self, entry: &Entry, tool: &str, record: i64, opened_at: Mark) {
        let ends = Deadline::after(Duration::from_secs(entry.preset.window_seconds.unwrap_or(0)));
        locked(&self.windows)
            .insert((entry.preset.name().to_owned(), tool.to_owned()), Window { record, opened_at, ends });
    }

    /// The record that opened this preset's window for `tool`. A window ends with the seal, and with any lock.
    pub fn window(&self, session: &Session, standing: &Standing, entry: &Entry, tool: &str) -> Option<i64> {
        let (mut windows, key) = (locked(&self.windows), (entry.preset.name().to_owned(), tool.to_owned()));
        let window = windows.remove(&key)?;
        let holds = !window.ends.has_passed()
            && standing.is_sealed(entry)
            && matches!(session.vault.log.locked_since(window.opened_at), Ok(false));
        holds.then(|| windows.entry(key).or_insert(window).record)
    }

    pub async fn close_all(&self) {
        locked(&self.unattended).clear();
        // The tasks close their prompts as the runtime drops them.
        tokio::task::yield_now().await;
    }
}

/// Ends when a lock, a narrowing or the preset's expiry makes the question pointless.
async fn overtaken(session: &Session, entry: Option<&Entry>, asked_at: Mark) -> Stop {
    loop {
        sleep(TICK).await;
        if matches!(session.vault.log.locked_since(asked_at), Ok(true)) {
            return locked_meanwhile();
        }
        if let (Some(entry), Ok(standing)) = (entry, session.vault.standing().await)
            && let Err(stop) = still_stands(entry, &standing)
        {
            return stop;
        }
    }
}

fn locked_meanwhile() -> Stop {
    Stop::refused("mcp-warden was locked while this call waited for approval")
}
