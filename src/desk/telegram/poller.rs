//! Reading the bot's updates. Telegram allows one reader, so servers take turns under a file lock.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Result;
use teloxide_core::RequestError;
use teloxide_core::prelude::*;
use teloxide_core::types::{AllowedUpdate, CallbackQuery, Message, UpdateKind};
use tokio::time::sleep;

use super::{LONGEST_BACKOFF, Telegram};
use crate::status;

pub(super) const LONG_POLL: Duration = Duration::from_secs(25);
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
            let lock = File::options().append(true).create(true).open(self.relay.directory.join("poll.lock"))?;
            while lock.try_lock().is_err() {
                sleep(TURN_CHECK).await;
            }
            *turn = Some(lock);
        }
        let mut request = self.api.get_updates().timeout(LONG_POLL.as_secs() as u32);
        request.offset = self.offset();
        request.allowed_updates = Some(vec![AllowedUpdate::Message, AllowedUpdate::CallbackQuery]);
        let answer = request.await;
        self.poller_met_webhook.store(answer.as_ref().is_err_and(super::is_about_a_webhook), Ordering::Relaxed);
        if let Err(RequestError::RetryAfter(wait)) = &answer {
            sleep(wait.duration()).await;
        }
        let updates = answer.map_err(|error| self.explain(error))?;
        if updates.is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
        for update in updates {
            // Acted on before the offset moves: if this process dies here, the next reader gets the update again.
            let reply = match &update.kind {
                UpdateKind::CallbackQuery(query) => Some(self.pressed(query)?),
                UpdateKind::Message(message) => self.commanded(message),
                _ => None,
            };
            vault::home::replace(&self.offset_file(), update.id.as_offset().to_string().as_bytes())?;
            let sent = match (update.kind, reply) {
                (UpdateKind::CallbackQuery(query), Some(reply)) => {
                    self.send(self.api.answer_callback_query(query.id).text(reply)).await.map(drop)
                }
                (_, Some(reply)) => self.say(&reply).await,
                (_, None) => Ok(()),
            };
            sent.unwrap_or_else(|error| log::debug!("{error:#}"));
        }
        Ok(())
    }

    fn pressed(&self, query: &CallbackQuery) -> Result<String> {
        let message =
            query.message.as_ref().filter(|message| self.bot.settings.is_owner(message.chat().id.0, query.from.id.0));
        let Some(message) = message else { return Ok("You may not answer this.".to_owned()) };
        let (nonce, key) = query.data.as_deref().and_then(|data| data.split_once(':')).unwrap_or_default();
        Ok(if self.relay.deliver(nonce, message.id().0, key)? { "Received." } else { "This prompt is closed." }
            .to_owned())
    }

    fn commanded(&self, message: &Message) -> Option<String> {
        let user = message.from.as_ref().filter(|user| self.bot.settings.is_owner(message.chat.id.0, user.id.0))?;
        let text = message.text()?.trim();
        let (command, reason) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // In a group, a command comes as `/lock@name_of_bot`.
        match command.split('@').next()?.to_ascii_lowercase().as_str() {
            "/lock" => {
                Some(match vault::admin::lock(&self.home, Some(reason), &format!("Telegram user {}", user.id)) {
                    Ok(lock) => {
                        let done = "Locked. Every server refuses until you run `mcp-warden unlock`.".to_owned();
                        lock.warnings().iter().fold(done, |text, warning| format!("{text}\nWarning: {warning}"))
                    }
                    Err(error) => format!("{error:#}"),
                })
            }
            "/status" => Some(format!(
                "Lock: {}\nServers: {}\nWaiting calls: {}",
                status::lock_line(vault::admin::lock_on_record(&self.home)),
                status::counted(&status::servers(&self.home)),
                status::counted(&status::waiting_calls(&self.home)),
            )),
            "/start" | "/help" => Some("/lock [reason] stops every call. /status shows what is going on.".to_owned()),
            _ => None,
        }
    }

    fn offset(&self) -> Option<i32> {
        let age = std::fs::metadata(self.offset_file()).ok()?.modified().ok()?.elapsed().unwrap_or_default();
        std::fs::read_to_string(self.offset_file()).ok()?.parse().ok().filter(|_| age < OFFSET_LIFE)
    }

    /// Each bot numbers its own updates. The part of a token before the colon is the bot's public id.
    fn offset_file(&self) -> PathBuf {
        self.relay.directory.join(format!("offset-{}", self.bot.token.split_once(':').unwrap_or_default().0))
    }
}
