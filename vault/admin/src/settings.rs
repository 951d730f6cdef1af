//! The approval channel: asking about a change of it, and trying the Telegram bot.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use policy::Settings;
use protocol::desk::{Bot, DeskError, Surface, Task, TaskOutcome};
use protocol::failure::Failure;
use protocol::prompt::{Choice, Prompt};
use state::audit::{Control, Decision, Record};

use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    /// The confirmed settings, as they were when the store was opened.
    pub fn settings_in_force(&self) -> &Settings {
        self.keys.settings()
    }

    /// Asks through the channel that is in force, never through the one that the new settings name.
    ///
    /// A bot with a webhook can never carry a yes, so the question then goes where it would without Telegram.
    /// An agent cannot bring that about: setting a webhook needs the bot's token.
    pub(crate) fn ask_about_settings(&self, prompt: Prompt, presence: Presence) -> Result<Decision, Failure> {
        if self.keys.settings().approval.telegram.is_none() || !self.bot_has_webhook().unwrap_or(false) {
            return self.ask(self.bot_in_force(), prompt, presence);
        }
        self.terminal.tell("The Telegram bot has a webhook and cannot take your answer, so you are asked here.");
        let mut without_telegram = Admin::open(self.home(), self.terminal)?;
        without_telegram.keys.member.settings.approval.telegram = None;
        without_telegram.ask(without_telegram.bot_in_force(), prompt, Presence::Required)
    }

    pub(crate) fn adopt_desktop(&self) -> Result<()> {
        let record = Record::control(Control::ConfirmSettings, "mcp-warden", "approvals move to the desktop");
        let prompt = Prompt::new("mcp-warden: ask for approvals on this desktop from now on?");
        let record = self.consent(record, prompt, Presence::Optional)?;
        self.change_store(record, |store| store.update_member(|member| member.desktop = true))
    }

    pub fn bot_has_webhook(&self) -> Result<bool> {
        match self.with_desk(self.bot_in_force(), async |desk| desk.run(Task::CheckBot).await)? {
            Ok(_) => Ok(false),
            Err(DeskError::BotHasWebhook) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }

    /// Fails unless the line arrives, and presses can come back.
    pub(crate) fn announce(&self, bot: Result<Bot>, text: &str) -> Result<()> {
        self.with_desk(bot, async |desk| desk.run(Task::Announce { text: text.to_owned() }).await)??;
        Ok(())
    }

    /// Sends a prompt to the bot in force and waits for its button.
    pub fn test_telegram(&self) -> Result<()> {
        let fix = "put [approval.telegram] in config.toml, store the token, and run `mcp-warden preset confirm`";
        let bot = self.bot_in_force().context(fix)?;
        let prompt =
            Prompt::new("mcp-warden: Telegram test").field("To finish the test", "press Approve. It allows nothing");
        let seconds = self.keys.settings().approval.prompt_seconds();
        let task = Task::Ask { surface: Surface::Telegram { desktop_fallback: false }, prompt, seconds };
        let answer = self.with_desk(Ok(bot), async |desk| {
            let mut shown = desk.start(&state::crypto::nonce(), task);
            shown.outcome = TaskOutcome::TestOver;
            tokio::time::timeout(Duration::from_secs(seconds), shown.press()).await
        })?;
        let choice = answer
            .map_err(|_| anyhow!("the message was sent, but no press came from the configured chat and users"))?;
        ensure!(choice? == Choice::Approve, "Telegram works, and the answer was Deny");
        Ok(())
    }
}
