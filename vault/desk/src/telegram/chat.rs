//! What is sent to the owner's chat.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use protocol::desk::{Bot, DeskError};
use teloxide_core::payloads::{EditMessageTextSetters, SendMessageSetters};
use teloxide_core::requests::Requester;
use teloxide_core::types::{ChatId, InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions, MessageId};

use super::api::{Api, CallError, USUAL_TIME_LIMIT, call_once};
use super::relay::Relay;
use crate::question::Question;
use crate::setup::StateAccess;

/// Telegram takes 4096 UTF-16 units a message. The rest is left for the outcome.
const MESSAGE_UNITS: usize = 3900;

/// A preview would have Telegram fetch a URL that the owner has not yet approved.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub struct Telegram {
    pub(super) state: Arc<dyn StateAccess>,
    pub(super) bot: Bot,
    pub(super) api: Api,
    pub(super) relay: Relay,
    /// Whether the last poll failed because the bot has a webhook.
    pub(super) poll_found_webhook: AtomicBool,
}

impl Telegram {
    pub fn new(state: Arc<dyn StateAccess>, bot: Bot) -> Result<Self> {
        Ok(Self {
            api: Api::new(&bot)?,
            relay: Relay::new(state.telegram_directory()?, &bot.token),
            state,
            bot,
            poll_found_webhook: AtomicBool::new(false),
        })
    }

    pub fn serves(&self, bot: &Bot) -> bool {
        self.bot == *bot
    }

    pub async fn send_text(&self, text: &str) -> Result<()> {
        for part in split(text) {
            self.send(&part, None).await?;
        }
        Ok(())
    }

    pub async fn has_webhook(&self) -> Result<bool> {
        match call_once(self.api.requests.get_webhook_info(), USUAL_TIME_LIMIT).await {
            Ok(info) => Ok(info.url.is_some()),
            // A gateway may pass on only some methods. Then the last poll is all that we know.
            Err(CallError::Refused(_)) => Ok(self.poll_found_webhook.load(Ordering::Relaxed)),
            Err(error) => Err(self.api.explain(error)),
        }
    }

    pub async fn ask(&self, question: &Question) -> Result<()> {
        ensure!(!self.has_webhook().await.unwrap_or(false), DeskError::BotHasWebhook);
        let prompt = &question.prompt;
        let mut parts = split(&format!("{}\n\n{}", prompt.title(), prompt.body()));
        let last_part = parts.pop().unwrap_or_default();
        for part in parts {
            self.send(&part, None).await?;
        }
        let mailbox = self.relay.open_mailbox(&question.task.nonce)?;
        let message = self.send(&last_part, Some(keyboard(question))).await?;
        question.reply_with(async { Ok(prompt.choice(&mailbox.first_press(message).await)) }).await?;
        drop(mailbox);

        let kept_text = if prompt.is_confidential() { prompt.title() } else { &last_part };
        let outcome = question.task.closed.wait().await;
        // An edit with no keyboard takes the buttons away.
        let edit =
            self.api.requests.edit_message_text(self.chat(), message, format!("{kept_text}\n\nOutcome: {outcome}"));
        if let Err(error) = self.api.call(edit.link_preview_options(NO_PREVIEW)).await {
            log::warn!("{error:#}");
        }
        Ok(())
    }

    /// Sends plain text: with no parse mode, nothing in the text is markup.
    async fn send(&self, text: &str, keyboard: Option<InlineKeyboardMarkup>) -> Result<MessageId> {
        let mut request =
            self.api.requests.send_message(self.chat(), text).link_preview_options(NO_PREVIEW).protect_content(true);
        if let Some(keyboard) = keyboard {
            request = request.reply_markup(keyboard);
        }
        Ok(self.api.call(request).await?.id)
    }

    fn chat(&self) -> ChatId {
        ChatId(self.bot.chat_id)
    }
}

fn keyboard(question: &Question) -> InlineKeyboardMarkup {
    let mut row = Vec::new();
    for (choice, label) in question.prompt.buttons() {
        row.push(InlineKeyboardButton::callback(label, format!("{}:{}", question.task.nonce, choice.key())));
    }
    InlineKeyboardMarkup::new([row])
}

/// Messages that together hold all of `text`. Each message after the first starts with our words, never the agent's.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_text_is_split_into_messages_that_telegram_takes() {
        for (text, count) in [("a".repeat(3900), 1), ("a".repeat(3901), 2), ("😀".repeat(4000), 3)] {
            let parts = split(&text);
            assert_eq!(parts.len(), count);
            let room_for_outcome = "\n\nOutcome: Approved for the window".len();
            assert!(parts.iter().all(|part| part.encode_utf16().count() + room_for_outcome <= 4096));
            let rest: String = parts[1..].iter().map(|part| part.strip_prefix("(continued) ").unwrap()).collect();
            assert_eq!(parts[0].clone() + &rest, text);
        }
    }
}
