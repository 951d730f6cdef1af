//! The owner's word for a command, and for the calls that wait at `mcp-warden approve`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use protocol::desk::{Bot, Choice, Surface};
use protocol::prompt::Prompt;

use super::Admin;
use crate::audit::{Decision, Record};
use crate::notice::{Found, Waiting};
use crate::owner::{self, Channel, Desk, Letter};
use crate::stop::Stop;

/// Whether a person must be there even where nothing can prove who the owner is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Required,
    Optional,
}

/// Proof that the person at this terminal is the owner, as far as this set-up can tell.
pub struct AtTerminal(());

impl Admin<'_> {
    /// Returns `record`, to be written once the deed is done. A no is recorded here.
    pub(super) fn consent(&self, record: Record, prompt: Prompt, presence: Presence) -> Result<Record> {
        self.consent_through(owner::bot(&self.store, self.keys.settings()), record, prompt, presence)
    }

    pub(super) fn consent_through(
        &self,
        bot: Result<Bot>,
        record: Record,
        prompt: Prompt,
        presence: Presence,
    ) -> Result<Record> {
        match self.ask(bot, prompt, presence) {
            Ok(decision) => Ok(record.decided(decision)),
            Err(Stop { decision, reason }) => {
                // Not a control record: nothing has changed.
                self.record(Record { kind: "call".to_owned(), ..record }.decided(decision).ended(Err(reason.clone())))?;
                bail!(reason)
            }
        }
    }

    /// A bot with a webhook can never carry a yes, so the question goes where it would without Telegram.
    /// An agent cannot bring that about: setting a webhook needs the bot's token.
    pub(super) fn consent_to_settings(&mut self, record: Record, prompt: Prompt) -> Result<Record> {
        if self.keys.settings().approval.telegram.is_none() || !self.bot_has_webhook().unwrap_or(false) {
            return self.consent(record, prompt, Presence::Optional);
        }
        self.terminal.tell("The Telegram bot has a webhook and cannot take your answer, so you are asked here.");
        let telegram = self.keys.member.settings.approval.telegram.take();
        let record = self.consent(record, prompt, Presence::Required);
        self.keys.member.settings.approval.telegram = telegram;
        record
    }

    pub fn bot_has_webhook(&self) -> Result<bool> {
        let bot = owner::bot(&self.store, self.keys.settings());
        self.with_desk(bot, async |desk| desk.bot_has_webhook().await)?.map_err(anyhow::Error::msg)
    }

    pub(super) fn ask(&self, bot: Result<Bot>, prompt: Prompt, presence: Presence) -> Result<Decision, Stop> {
        match self.channel() {
            Channel::Unguarded if presence == Presence::Optional => return Ok(Decision::Auto),
            Channel::Terminal | Channel::Unguarded => {
                self.require_terminal()?;
                if self.terminal.choose(&prompt)? == Choice::Deny {
                    return Err(Stop::denied());
                }
                self.prove_owner().map_err(|error| Stop::new(Decision::Denied, error.to_string()))?;
            }
            channel @ Channel::Desk(_) => {
                self.terminal.tell(&format!("Waiting for your approval {channel}: {}", prompt.title()));
                self.with_desk(bot, async |desk| owner::ask(self.home(), desk, &self.keys, prompt).await)??;
            }
        }
        Ok(Decision::Approved)
    }

    pub(super) fn with_desk<T>(&self, bot: Result<Bot>, work: impl AsyncFnOnce(&Desk) -> T) -> Result<T> {
        let socket = Desk::spawn(self.home())?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let desk = Desk::connect(socket)?;
            desk.use_bot(bot);
            let result = work(&desk).await;
            desk.dismiss().await;
            Ok(result)
        })
    }

    fn require_terminal(&self) -> Result<()> {
        ensure!(self.terminal.is_present(), "this needs the owner, who answers on a terminal. Run it in one");
        Ok(())
    }

    /// An agent can open a terminal too, so the passphrase is asked for wherever there is one.
    pub fn prove_owner(&self) -> Result<AtTerminal> {
        self.require_terminal()?;
        if let Some(sealed) = self.store.record.file.as_ref().filter(|_| self.keys.has_passphrase) {
            sealed.key_from(&self.terminal.read_hidden("Store passphrase: ")?)?;
        }
        Ok(AtTerminal(()))
    }

    /// Answers a waiting call: with no proof, only no. Its vault takes the answer only if the terminal is its channel.
    pub fn answer(&self, owner: Option<&AtTerminal>, call: &Found<Waiting>, choice: Choice) -> Result<()> {
        let choice = owner.map_or(Choice::Deny, |_| choice);
        Letter::send(self.home(), &self.keys, &call.name, &call.notice.prompt, choice)
    }

    /// Sends a prompt to the bot in force and waits for its button.
    pub fn test_telegram(&self) -> Result<()> {
        let bot = owner::bot(&self.store, self.keys.settings())
            .context("put [approval.telegram] in config.toml, store the token, and run `mcp-warden preset confirm`")?;
        let prompt =
            Prompt::new("mcp-warden: Telegram test").field("To finish the test", "press Approve. It allows nothing");
        let seconds = std::time::Duration::from_secs(self.keys.settings().approval.prompt_seconds());
        let answer = self.with_desk(Ok(bot), async |desk| {
            let mut shown =
                desk.show(&crate::nonce(), Surface::Telegram { desktop_fallback: false }, &prompt, seconds.as_secs());
            let answer = tokio::time::timeout(seconds, shown.answer()).await;
            shown.outcome = "Test over";
            answer
        })?;
        let choice = answer
            .map_err(|_| anyhow!("the message was sent, but no press came from the configured chat and users"))?;
        ensure!(choice.map_err(anyhow::Error::msg)? == Choice::Approve, "Telegram works, and the answer was Deny");
        Ok(())
    }
}
