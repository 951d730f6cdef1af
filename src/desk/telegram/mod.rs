//! Prompts in a Telegram chat. Every server sends its own; one at a time polls, and relays the presses.

mod poller;
mod relay;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use protocol::desk::{BOT_HAS_WEBHOOK, Bot};
use teloxide_core::RequestError;
use teloxide_core::prelude::*;
use teloxide_core::requests::Output;
use teloxide_core::types::{InlineKeyboardButton, InlineKeyboardMarkup, LinkPreviewOptions};
use vault::home::Home;

use self::relay::Relay;
use super::Question;

/// Telegram takes 4096 UTF-16 units a message. The rest is room for the outcome.
const MESSAGE_UNITS: usize = 3900;
const SEND_TIME_LIMIT: Duration = Duration::from_secs(20);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// A preview would have Telegram fetch the URL that the owner has not yet approved.
const NO_PREVIEW: LinkPreviewOptions = LinkPreviewOptions {
    is_disabled: true,
    url: None,
    prefer_small_media: false,
    prefer_large_media: false,
    show_above_text: false,
};

pub struct Telegram {
    home: Home,
    bot: Bot,
    api: teloxide_core::Bot,
    relay: Relay,
    poller_met_webhook: AtomicBool,
}

impl Telegram {
    pub fn new(home: &Home, bot: Bot) -> Result<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b":_-".contains(&byte);
        anyhow::ensure!(
            bot.token.bytes().all(is_plain),
            "the secret `{}` is not a bot token",
            bot.settings.bot_token_secret
        );
        let client =
            crate::network::http_client(bot.proxy.as_ref().map(|proxy| proxy.as_str()), bot.extra_roots.as_deref())?;
        let client = client.redirect(reqwest::redirect::Policy::none()).timeout(2 * poller::LONG_POLL);
        let api = teloxide_core::Bot::with_client(bot.token.as_str(), client.build()?)
            .set_api_url(bot.settings.url().parse()?);
        Ok(Self {
            relay: Relay::new(home, &bot.token)?,
            home: home.clone(),
            bot,
            api,
            poller_met_webhook: AtomicBool::new(false),
        })
    }

    pub fn serves(&self, bot: &Bot) -> bool {
        self.bot == *bot
    }

    pub async fn say(&self, text: &str) -> Result<()> {
        for part in split(text) {
            self.send(self.message(&part)).await?;
        }
        Ok(())
    }

    pub async fn announce(&self, text: &str) -> Result<()> {
        self.say(text).await?;
        anyhow::ensure!(!self.has_webhook().await?, "Telegram: {BOT_HAS_WEBHOOK}");
        Ok(())
    }

    pub async fn has_webhook(&self) -> Result<bool> {
        let asking = tokio::time::timeout(SEND_TIME_LIMIT, self.api.get_webhook_info().send());
        match asking.await.ok().context("Telegram does not answer")? {
            Ok(info) => Ok(info.url.is_some()),
            // A gateway may pass on only some methods. Then the poller's last answer is all that we know.
            Err(RequestError::Api(_)) => Ok(self.poller_met_webhook.load(Ordering::Relaxed)),
            Err(error) => Err(self.explain(error)),
        }
    }

    pub async fn ask(&self, question: &Question) -> Result<()> {
        anyhow::ensure!(!self.has_webhook().await.unwrap_or(false), "Telegram: {BOT_HAS_WEBHOOK}");
        let mut parts = split(&format!("{}\n\n{}", question.prompt.title(), question.prompt.body()));
        let last = parts.pop().unwrap_or_default();
        for part in parts {
            self.send(self.message(&part)).await?;
        }
        let button = |(choice, label): (protocol::desk::Choice, String)| {
            InlineKeyboardButton::callback(label, format!("{}:{}", question.nonce, choice.key()))
        };
        let buttons = InlineKeyboardMarkup::new([question.prompt.buttons().into_iter().map(button)]);
        let mailbox = self.relay.expect(&question.nonce)?;
        let message = self.send(self.message(&last).reply_markup(buttons)).await?;
        question.wait_for(async { Ok(question.prompt.choice(&mailbox.press(message.id.0).await)) }).await?;
        drop(mailbox);
        // An edit with no keyboard takes the buttons away.
        let settled = format!("{last}\n\nOutcome: {}", question.outcome.wait().await);
        if let Err(error) = self
            .send(self.api.edit_message_text(self.chat(), message.id, settled).link_preview_options(NO_PREVIEW))
            .await
        {
            log::warn!("{error:#}");
        }
        Ok(())
    }

    fn chat(&self) -> ChatId {
        ChatId(self.bot.settings.chat_id)
    }

    /// Plain text: with no parse mode, nothing in it is markup.
    fn message(&self, text: &str) -> <teloxide_core::Bot as Requester>::SendMessage {
        self.api.send_message(self.chat(), text).protect_content(true).link_preview_options(NO_PREVIEW)
    }

    /// Waits and tries again when Telegram says that we are too fast.
    async fn send<R: Request<Err = RequestError>>(&self, request: R) -> Result<Output<R>> {
        let mut tries = 0;
        loop {
            tries += 1;
            match tokio::time::timeout(SEND_TIME_LIMIT, request.send_ref())
                .await
                .ok()
                .context("Telegram does not answer")?
            {
                Err(RequestError::RetryAfter(wait)) if tries < 4 && wait.duration() <= LONGEST_BACKOFF => {
                    tokio::time::sleep(wait.duration()).await
                }
                result => return result.map_err(|error| self.explain(error)),
            }
        }
    }

    /// Never quotes a URL or a page, either of which can hold the token.
    fn explain(&self, error: RequestError) -> anyhow::Error {
        let cause = match error {
            _ if is_about_a_webhook(&error) => BOT_HAS_WEBHOOK.to_owned(),
            RequestError::Api(error) => {
                format!("{error}. Check the token and `chat_id`, and that you have started the bot")
            }
            RequestError::RetryAfter(wait) => format!("too many requests; try again in {wait}"),
            RequestError::MigrateToChatId(chat) => format!("the group's `chat_id` is now {chat}"),
            RequestError::InvalidJson { .. } => "the reply is not the Bot API's. Check `api_url`".to_owned(),
            _ => format!("cannot reach {}. Check the network and `api_url`", self.bot.settings.url()),
        };
        let secret_half = self.bot.token.rsplit(':').next().filter(|half| !half.is_empty()).unwrap_or(&self.bot.token);
        anyhow!("Telegram: {}", cause.replace(secret_half, protocol::REDACTION_MARK))
    }
}

fn is_about_a_webhook(error: &RequestError) -> bool {
    matches!(error, RequestError::Api(error) if error.to_string().contains("webhook is active"))
}

/// Messages that together hold all of `text`. Later ones start with our words, never with the agent's.
fn split(text: &str) -> Vec<String> {
    let (mut parts, mut part, mut units) = (Vec::new(), String::new(), 0);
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
