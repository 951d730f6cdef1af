//! Getting the owner's approval for a command, and answering the calls that wait at `mcp-warden approve`.

use anyhow::{Result, bail, ensure};
use protocol::desk::Bot;
use protocol::failure::{Code, Failure};
use protocol::prompt::{Choice, Prompt};
use state::activity::{Found, WaitingPrompt};
use state::audit::{Decision, Record};
use state::terminal_answer;
use vault::owner::{self, Channel, Desk, DeskProcess};

use crate::admin::Admin;

/// Whether a person must be there even where nothing can prove who the owner is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Presence {
    Optional,
    Required,
}

/// Proof that the person at this terminal is the owner, as far as this set-up can tell.
pub struct AtTerminal(());

impl Admin<'_> {
    /// Asks the owner, and returns `record` with the decision, to be written once the action is done.
    /// A refusal is recorded here.
    pub(crate) fn consent(&self, record: Record, prompt: Prompt, presence: Presence) -> Result<Record> {
        self.consent_through(self.bot_in_force(), record, prompt, presence)
    }

    pub(crate) fn consent_through(
        &self,
        bot: Result<Bot>,
        record: Record,
        prompt: Prompt,
        presence: Presence,
    ) -> Result<Record> {
        match self.ask(bot, prompt, presence) {
            Ok(decision) => Ok(record.decided(decision)),
            Err(failure) => {
                self.record(record.not_approved(Decision::of(failure.code), &failure.reason))?;
                bail!(failure.reason)
            }
        }
    }

    pub(crate) fn ask(&self, bot: Result<Bot>, prompt: Prompt, presence: Presence) -> Result<Decision, Failure> {
        match self.channel() {
            Channel::Unguarded if presence == Presence::Optional => return Ok(Decision::Auto),
            Channel::Terminal | Channel::Unguarded => {
                self.require_terminal()?;
                if self.terminal.choose(&prompt)? == Choice::Deny {
                    return Err(Failure::denied_by_owner());
                }
                self.prove_owner().map_err(|error| Failure::new(Code::Denied, error.to_string()))?;
            }
            channel @ Channel::Desk(_) => {
                self.terminal.tell(&format!("Waiting for your approval {channel}: {}", prompt.title()));
                self.with_desk(bot, async |desk| owner::ask(self.home(), desk, &self.keys, prompt).await)??;
            }
        }
        Ok(Decision::Approved)
    }

    pub(crate) fn bot_in_force(&self) -> Result<Bot> {
        owner::bot(&self.store, self.keys.settings())
    }

    pub(crate) fn with_desk<T>(&self, bot: Result<Bot>, work: impl AsyncFnOnce(&Desk) -> T) -> Result<T> {
        DeskProcess::with_temporary(self.home(), async |desk| {
            desk.use_bot(bot);
            work(desk).await
        })
    }

    fn require_terminal(&self) -> Result<()> {
        ensure!(self.terminal.is_present(), "this needs the owner, who answers on a terminal. Run it in one");
        Ok(())
    }

    /// An agent can open a terminal too, so the passphrase is asked for wherever there is one.
    pub fn prove_owner(&self) -> Result<AtTerminal> {
        self.require_terminal()?;
        if self.keys.has_passphrase
            && let Some(encrypted) = &self.store.file.encrypted
        {
            encrypted.key_from(&self.terminal.read_hidden("Store passphrase: ")?)?;
        }
        Ok(AtTerminal(()))
    }

    /// Answers a waiting call. Without `owner` the answer is always no.
    /// The call's vault accepts the answer only if the terminal is its approval channel.
    pub fn answer(&self, owner: Option<&AtTerminal>, call: &Found<WaitingPrompt>, choice: Choice) -> Result<()> {
        let choice = if owner.is_some() { choice } else { Choice::Deny };
        terminal_answer::write(self.home(), &self.keys, &call.name, &call.activity.prompt, choice)
    }
}
