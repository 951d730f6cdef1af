//! Putting a question to the owner, on the channel in force. Anything but a clear yes is a no.

use std::time::Duration;

use protocol::desk::{Task, TaskOutcome};
use protocol::failure::{Code, Failure};
use protocol::prompt::{Choice, Prompt};
use state::activity::{self, WaitingPrompt, WholePrompt};
use state::home::Home;
use state::keys::Keys;
use state::{crypto, terminal_answer};
use tokio::time::{sleep, timeout};

use super::channel::Channel;
use super::desk::Desk;
use crate::gate::authority::Yes;

const TERMINAL_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Keeps `prompt` open until it is answered, its time is up, or this future is dropped.
pub async fn ask(home: &Home, desk: &Desk, keys: &Keys, mut prompt: Prompt) -> Result<Yes, Failure> {
    let nonce = crypto::nonce();
    let channel = Channel::in_force(keys);
    let seconds = keys.settings().approval.prompt_seconds();
    let _whole_prompt_file = if prompt.needs_abridging() {
        let whole = WholePrompt { text: format!("{}\n{}", prompt.title(), prompt.body()) };
        prompt = prompt.abridged(&format!("mcp-warden approve --show {}", whole.digest()));
        Some(activity::announce(home, &nonce, &whole)?)
    } else {
        None
    };
    let waiting = WaitingPrompt {
        since: jiff::Timestamp::now(),
        // The prompt is written to a file, so of a confidential prompt only the title goes there.
        prompt: if prompt.is_confidential() { Prompt::new(prompt.title()) } else { prompt.clone() },
        on_terminal: !matches!(channel, Channel::Desk(_)),
    };
    let _waiting_file = activity::announce(home, &nonce, &waiting)?;

    let time_limit = Duration::from_secs(seconds);
    let timed_out = |_| {
        let time = protocol::text::duration(seconds);
        Failure::new(Code::TimedOut, format!("approval timeout: the user did not answer {channel} within {time}"))
    };
    let Channel::Desk(surface) = channel else {
        let choice =
            timeout(time_limit, wait_for_terminal_answer(home, keys, &nonce, &prompt)).await.map_err(timed_out)?;
        return approval_from(&prompt, choice);
    };
    let mut shown = desk.start(&nonce, Task::Ask { surface, prompt: prompt.clone(), seconds });
    let answer = match timeout(time_limit, shown.press()).await {
        Ok(Ok(choice)) => approval_from(&prompt, choice),
        Ok(Err(error)) => Err(Failure::fault(format!("the user could not be asked: {error}"))),
        Err(elapsed) => Err(timed_out(elapsed)),
    };
    shown.outcome = outcome_of(&answer);
    answer
}

async fn wait_for_terminal_answer(home: &Home, keys: &Keys, nonce: &str, prompt: &Prompt) -> Choice {
    log::warn!("a call is waiting for approval. Run `mcp-warden approve` in a terminal");
    loop {
        sleep(TERMINAL_POLL_INTERVAL).await;
        if let Some(choice) = terminal_answer::read(home, keys, nonce, prompt) {
            return choice;
        }
    }
}

/// A button that the prompt never offered is a no.
fn approval_from(prompt: &Prompt, choice: Choice) -> Result<Yes, Failure> {
    match prompt.choice(choice.key()) {
        Choice::Approve => Ok(Yes::Once),
        Choice::Window => Ok(Yes::AndOpenWindow),
        Choice::Deny => Err(Failure::denied_by_owner()),
    }
}

/// What a closed prompt shows.
fn outcome_of(answer: &Result<Yes, Failure>) -> TaskOutcome {
    match answer {
        Ok(Yes::Once) => TaskOutcome::Approved,
        Ok(Yes::AndOpenWindow) => TaskOutcome::ApprovedForWindow,
        Err(Failure { code: Code::Denied, .. }) => TaskOutcome::Denied,
        Err(Failure { code: Code::TimedOut, .. }) => TaskOutcome::TimedOut,
        Err(_) => TaskOutcome::Failed,
    }
}
