//! The owner's word for a command, and for the calls that wait at `mcp-warden approve`.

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
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Required,
    Optional,
}

/// Proof that the person at this terminal is the owner, as far as this set-up can tell.
pub struct AtTerminal(());

impl Admin<'_> {
    /// Returns `record`, to be written once the action is done. A no is recorded here.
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
        let answer = self.ask(bot, prompt, presence);
        Ok(record.clone().decided(self.unless_refused(record, answer)?))
    }

    /// As `consent`, for a yes that leads to several records.
    pub(crate) fn consent_as_decision(&self, record: Record, prompt: Prompt, presence: Presence) -> Result<Decision> {
        self.unless_refused(record, self.ask(self.bot_in_force(), prompt, presence))
    }

    fn unless_refused(&self, record: Record, answer: Result<Decision, Failure>) -> Result<Decision> {
        match answer {
            Ok(decision) => Ok(decision),
            Err(failure) => {
                self.record(record.not_done(Decision::of(failure.code), &failure.reason))?;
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

    /// Answers a waiting call: with no proof, only no. Its vault takes the answer only if the terminal is its channel.
    pub fn answer(&self, owner: Option<&AtTerminal>, call: &Found<WaitingPrompt>, choice: Choice) -> Result<()> {
        let choice = if owner.is_some() { choice } else { Choice::Deny };
        terminal_answer::write(self.home(), &self.keys, &call.name, &call.activity.prompt, choice)
    }
}
