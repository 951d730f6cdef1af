//! Reading the bot's updates. Telegram allows one reader, so servers take turns under a file lock.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;

use super::api::{ApiError, LONGEST_BACKOFF};
use super::chat::Telegram;
use super::updates::{Message, Press, Update};
use crate::status;

const LONG_POLL: Duration = Duration::from_secs(25);
const TURN_CHECK: Duration = Duration::from_millis(300);
/// Telegram keeps updates this long, and after a quiet week it numbers them afresh.
const OFFSET_LIFE: Duration = Duration::from_secs(86_400);

impl Telegram {
    pub async fn poll(self: Arc<Self>) {
        let mut backoff = Duration::from_secs(1);
        let mut turn = None;
        loop {
            match self.poll_once(&mut turn).await {
                Ok(()) => backoff = Duration::from_secs(1),
                Err(error) => {
                    log::warn!("{error:#}");
                    sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(2 * backoff);
                }
            }
        }
    }

    async fn poll_once(&self, turn: &mut Option<File>) -> Result<()> {
        if turn.is_none() {
            *turn = Some(self.wait_for_turn().await?);
        }
        let updates = self.next_updates().await?;
        if updates.is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
        for update in updates {
            self.act_on(update).await?;
        }
        Ok(())
    }

    async fn wait_for_turn(&self) -> Result<File> {
        let lock = File::options().append(true).create(true).open(self.relay.directory.join("poll.lock"))?;
        while lock.try_lock().is_err() {
            sleep(TURN_CHECK).await;
        }
        Ok(lock)
    }

    async fn next_updates(&self) -> Result<Vec<Update>> {
        let mut request = json!({"timeout": LONG_POLL.as_secs(), "allowed_updates": ["message", "callback_query"]});
        if let Some(offset) = self.offset() {
            request["offset"] = offset.into();
        }
        let answer = self.api.call_once("getUpdates", &request, 2 * LONG_POLL).await;
        self.poller_met_webhook.store(matches!(answer, Err(ApiError::HasWebhook)), Ordering::Relaxed);
        if let Err(ApiError::RetryAfter(wait)) = &answer {
            sleep(*wait).await;
        }
        answer.map_err(|error| self.api.explain(error))
    }

    async fn act_on(&self, update: Update) -> Result<()> {
        // Done before the offset moves: if this process dies here, the next reader gets the update again.
        let toast = match &update.callback_query {
            Some(press) => Some(json!({"callback_query_id": press.id, "text": self.pressed(press)?})),
            None => None,
        };
        let reply = update.message.and_then(|message| self.commanded(&message));
        state::files::replace(&self.offset_file(), (update.update_id + 1).to_string().as_bytes())?;

        let sent = match (toast, reply) {
            (Some(toast), _) => self.api.call::<IgnoredAny>("answerCallbackQuery", &toast).await.map(drop),
            (None, Some(reply)) => self.say(&reply).await,
            (None, None) => Ok(()),
        };
        if let Err(error) = sent {
            log::debug!("{error:#}");
        }
        Ok(())
    }

    fn pressed(&self, press: &Press) -> Result<&'static str> {
        let message = press.message.as_ref().filter(|message| self.bot.is_owner(message.chat.id, press.from.id));
        let Some(message) = message else { return Ok("You may not answer this.") };
        let (nonce, key) = press.data.as_deref().and_then(|data| data.split_once(':')).unwrap_or_default();
        let is_open = self.relay.deliver(nonce, message.message_id, key)?;
        Ok(if is_open { "Received." } else { "This prompt is closed." })
    }

    fn commanded(&self, message: &Message) -> Option<String> {
        let user = message.from.as_ref().filter(|user| self.bot.is_owner(message.chat.id, user.id))?;
        let text = message.text.as_deref()?.trim();
        let (command, reason) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // In a group, a command comes as `/lock@name_of_bot`.
        match command.split('@').next()?.to_ascii_lowercase().as_str() {
            "/lock" => Some(self.lock(reason, user.id).unwrap_or_else(|error| format!("{error:#}"))),
            "/status" => Some(format!(
                "Lock: {}\nServers: {}\nWaiting calls: {}",
                status::lock_line(admin::lock_on_record(&self.home)),
                status::counted_if_known(&status::servers(&self.home)),
                status::counted_if_known(&status::waiting_calls(&self.home)),
            )),
            "/start" | "/help" => Some("/lock [reason] stops every call. /status shows what is going on.".to_owned()),
            _ => None,
        }
    }

    fn lock(&self, reason: &str, user: u64) -> Result<String> {
        let lock = admin::lock(&self.home, reason, &format!("Telegram user {user}"))?;
        let mut reply = "Locked. Every server refuses until you run `mcp-warden unlock`.".to_owned();
        for warning in lock.warnings() {
            reply += &format!("\nWarning: {warning}");
        }
        Ok(reply)
    }

    fn offset(&self) -> Option<i64> {
        let age = std::fs::metadata(self.offset_file()).ok()?.modified().ok()?.elapsed().unwrap_or_default();
        std::fs::read_to_string(self.offset_file()).ok()?.parse().ok().filter(|_| age < OFFSET_LIFE)
    }

    /// Each bot numbers its own updates. The part of a token before the colon is the bot's public id.
    fn offset_file(&self) -> PathBuf {
        self.relay.directory.join(format!("offset-{}", self.bot.token.split_once(':').unwrap_or_default().0))
    }
}
