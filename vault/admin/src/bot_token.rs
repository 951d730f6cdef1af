//! Replacing the token of the bot that carries all approvals.

use anyhow::{Context, Result};
use protocol::desk::Bot;
use protocol::prompt::Prompt;
use secrecy::{ExposeSecret, SecretString};
use state::audit::Record;
use zeroize::Zeroizing;

use crate::admin::Admin;
use crate::consent::Presence;

impl Admin<'_> {
    pub(crate) fn is_bot_token(&self, name: &str) -> bool {
        self.keys.settings().approval.telegram.as_ref().is_some_and(|telegram| telegram.bot_token_secret == name)
    }

    pub(crate) fn consent_to_bot_token(&self, record: Record, new: Option<&SecretString>) -> Result<Record> {
        let fix =
            "this is the bot token in force. Remove [approval.telegram] and run `mcp-warden preset confirm` first";
        let new_token = new.context(fix)?.expose_secret().trim();
        let with_new_token = |bot| Bot { token: Zeroizing::new(new_token.to_owned()), ..bot };
        // A revoked token cannot send a prompt. Only the bot's owner can get a new token for the same bot, so such a
        // token may send the prompt about itself.
        let asking_bot = match self.bot_in_force() {
            Ok(bot) if bot_id(&bot.token) == bot_id(new_token) => Ok(with_new_token(bot)),
            other => other,
        };
        let prompt = Prompt::new("mcp-warden: replace the Telegram bot's token?")
            .field("Effect", "the new token's bot carries all approvals");
        let record = self.consent_through(asking_bot, record, prompt, Presence::Optional)?;
        // Once the token is stored, only its bot can reach the owner. So that bot must work.
        self.announce(self.bot_in_force().map(with_new_token), "mcp-warden will ask for approvals through this bot.")
            .context("the token is not stored, as it would lock you out")?;
        Ok(record)
    }
}

fn bot_id(token: &str) -> &str {
    token.split_once(':').map_or(token, |(id, _)| id)
}
