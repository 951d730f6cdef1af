//! What is sent to the owner's chat.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use protocol::desk::{BOT_HAS_WEBHOOK, Bot};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use state::home::Home;

use super::api::{Api, ApiError, USUAL_TIME_LIMIT};
use super::relay::Relay;
use super::updates::{Message, WebhookInfo};
use crate::desk::question::Question;

/// Telegram takes 4096 UTF-16 units a message. The rest is left for the outcome.
const MESSAGE_UNITS: usize = 3900;

pub struct Telegram {
    pub(super) home: Home,
    pub(super) bot: Bot,
    pub(super) api: Api,
    pub(super) relay: Relay,
    pub(super) poller_met_webhook: AtomicBool,
}

impl Telegram {
    pub fn new(home: &Home, bot: Bot) -> Result<Self> {
        Ok(Self {
            api: Api::new(&bot)?,
            relay: Relay::new(home, &bot.token)?,
            home: home.clone(),
            bot,
            poller_met_webhook: AtomicBool::new(false),
        })
    }

    pub fn serves(&self, bot: &Bot) -> bool {
        self.bot == *bot
    }

    pub(super) async fn say(&self, text: &str) -> Result<()> {
        for part in split(text) {
            self.send(&self.message(&part)).await?;
        }
        Ok(())
    }

    pub async fn announce(&self, text: &str) -> Result<()> {
        self.say(text).await?;
        ensure!(!self.has_webhook().await?, "Telegram: {BOT_HAS_WEBHOOK}");
        Ok(())
    }

    pub async fn has_webhook(&self) -> Result<bool> {
        match self.api.call_once::<WebhookInfo>("getWebhookInfo", &json!({}), USUAL_TIME_LIMIT).await {
            Ok(info) => Ok(!info.url.is_empty()),
            // A gateway may pass on only some methods. Then the poller's last answer is all that we know.
            Err(ApiError::Refused(_)) => Ok(self.poller_met_webhook.load(Ordering::Relaxed)),
            Err(error) => Err(self.api.explain(error)),
        }
    }

    pub async fn ask(&self, question: &Question) -> Result<()> {
        ensure!(!self.has_webhook().await.unwrap_or(false), "Telegram: {BOT_HAS_WEBHOOK}");
        let mut parts = split(&format!("{}\n\n{}", question.prompt.title(), question.prompt.body()));
        let last_part = parts.pop().unwrap_or_default();
        for part in parts {
            self.send(&self.message(&part)).await?;
        }
        let mut with_buttons = self.message(&last_part);
        with_buttons["reply_markup"] = keyboard(question);
        let mailbox = self.relay.expect(&question.ticket.nonce)?;
        let message_id = self.send(&with_buttons).await?.message_id;
        question.wait_for(async { Ok(question.prompt.choice(&mailbox.press(message_id).await)) }).await?;
        drop(mailbox);

        // An edit with no keyboard takes the buttons away.
        let remaining = if question.prompt.is_confidential() { question.prompt.title() } else { &last_part };
        let mut edit = self.message(&format!("{remaining}\n\nOutcome: {}", question.ticket.closed.wait().await));
        edit["message_id"] = message_id.into();
        if let Err(error) = self.api.call::<IgnoredAny>("editMessageText", &edit).await {
            log::warn!("{error:#}");
        }
        Ok(())
    }

    /// Plain text: with no parse mode, nothing in it is markup. A preview would have Telegram fetch the URL that the
    /// owner has not yet approved.
    fn message(&self, text: &str) -> Value {
        json!({"chat_id": self.bot.chat_id, "text": text, "link_preview_options": {"is_disabled": true}})
    }

    async fn send(&self, message: &Value) -> Result<Message> {
        let mut message = message.clone();
        message["protect_content"] = true.into();
        self.api.call("sendMessage", &message).await
    }
}

fn keyboard(question: &Question) -> Value {
    let mut row = Vec::new();
    for (choice, label) in question.prompt.buttons() {
        row.push(json!({"text": label, "callback_data": format!("{}:{}", question.ticket.nonce, choice.key())}));
    }
    json!({"inline_keyboard": [row]})
}

/// Messages that together hold all of `text`. Later ones start with our words, never with the agent's.
fn split(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut units = 0;
    for character in text.chars() {
        if units >= MESSAGE_UNITS {
            parts.push(std::mem::replace(&mut part, "(continued) ".to_owned()));
            units = 0;
        }
        part.push(character);
        units += character.len_utf16();
    }
    parts.push(part);
    parts
}
