//! A flood of calls must not bury the owner in prompts.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use protocol::failure::Failure;
use state::activity::{self, WaitingPrompt};
use state::home::Home;
use upstream::{Deadline, locked};

/// Across all vaults of the config directory.
const MOST_OPEN_PROMPTS: usize = 5;
/// Prompts that one session may open in a minute without getting a yes.
const MOST_UNAPPROVED_A_MINUTE: usize = 10;

#[derive(Default)]
pub(super) struct PromptLimits {
    /// When each prompt that got no yes stops counting.
    unapproved: Mutex<VecDeque<Deadline>>,
    /// Each of this session's open prompts holds a clone, so a prompt counts even before its file is in `state/waiting/`.
    open: Arc<()>,
}

/// A prompt counts as open until this is dropped.
pub(super) struct PromptSlot {
    _open: Arc<()>,
}

impl PromptLimits {
    pub fn admit(&self, home: &Home) -> Result<PromptSlot, Failure> {
        check_room_beside(Arc::strong_count(&self.open) - 1)?;
        check_room_for_a_prompt(home)?;
        let mut unapproved = locked(&self.unapproved);
        unapproved.retain(|deadline| !deadline.has_passed());
        if unapproved.len() >= MOST_UNAPPROVED_A_MINUTE {
            return Err(Failure::refused(format!(
                "{MOST_UNAPPROVED_A_MINUTE} prompts in the last minute got no approval. Wait a minute, and talk to the user"
            )));
        }
        unapproved.push_back(Deadline::after(Duration::from_secs(60)));
        Ok(PromptSlot { _open: self.open.clone() })
    }

    /// An approved prompt does not count towards the limit for a minute.
    pub fn note_approval(&self) {
        locked(&self.unapproved).pop_back();
    }
}

/// Fails if the processes of this config directory have as many prompts open as they may.
pub fn check_room_for_a_prompt(home: &Home) -> Result<(), Failure> {
    check_room_beside(activity::alive::<WaitingPrompt>(home)?.len())
}

fn check_room_beside(open_prompts: usize) -> Result<(), Failure> {
    if open_prompts >= MOST_OPEN_PROMPTS {
        return Err(Failure::refused(format!(
            "{MOST_OPEN_PROMPTS} prompts are already waiting for the user. Call again once those are answered"
        )));
    }
    Ok(())
}
