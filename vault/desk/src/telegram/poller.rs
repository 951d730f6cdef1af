//! Reading the bot's updates. Telegram allows one reader, so desks take turns under a file lock.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result};
use teloxide_core::payloads::{AnswerCallbackQuerySetters, GetUpdatesSetters};
use teloxide_core::requests::Requester;
use teloxide_core::types::{AllowedUpdate, CallbackQuery, Message, MessageKind, Update, UpdateId, UpdateKind, UserId};
use tokio::time::sleep;

use super::api::{CallError, LONGEST_BACKOFF, call_once};
use super::chat::Telegram;

const LONG_POLL_SECONDS: u32 = 25;
const POLL_TIME_LIMIT: Duration = Duration::from_secs(50);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// Keeps the loop from spinning against a gateway that answers a long poll at once.
const PAUSE_AFTER_EMPTY_POLL: Duration = Duration::from_millis(50);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(300);
/// Telegram keeps updates this long, and after a quiet week it numbers them afresh.
const OFFSET_LIFETIME: Duration = Duration::from_secs(86_400);

const HELP: &str = "/lock [reason] stops every call. /status shows what is going on.";

#[derive(Debug, PartialEq)]
enum Command<'a> {
    Lock { reason: &'a str },
    Status,
    Help,
}

impl Telegram {
    pub async fn poll(self: Arc<Self>) {
        let mut backoff = FIRST_BACKOFF;
        let mut poll_lock = None;
        loop {
            match self.poll_once(&mut poll_lock).await {
                Ok(()) => backoff = FIRST_BACKOFF,
                Err(error) => {
                    log::warn!("{error:#}");
                    sleep(backoff).await;
                    backoff = LONGEST_BACKOFF.min(2 * backoff);
                }
            }
        }
    }

    async fn poll_once(&self, poll_lock: &mut Option<File>) -> Result<()> {
        if poll_lock.is_none() {
            *poll_lock = Some(self.take_poll_lock().await?);
        }
        let updates = self.next_updates().await?;
        if updates.is_empty() {
            sleep(PAUSE_AFTER_EMPTY_POLL).await;
        }
        for update in updates {
            self.handle(update).await?;
        }
        Ok(())
    }

    async fn take_poll_lock(&self) -> Result<File> {
        let lock = File::options().append(true).create(true).open(self.relay.directory.join("poll.lock"))?;
        while lock.try_lock().is_err() {
            sleep(LOCK_RETRY_INTERVAL).await;
        }
        Ok(lock)
    }

    async fn next_updates(&self) -> Result<Vec<Update>> {
        let kinds = [AllowedUpdate::Message, AllowedUpdate::CallbackQuery];
        let mut request = self.api.requests.get_updates().timeout(LONG_POLL_SECONDS).allowed_updates(kinds);
        if let Some(offset) = self.saved_offset() {
            request = request.offset(offset);
        }
        let updates = call_once(request, POLL_TIME_LIMIT).await;
        self.poll_found_webhook.store(matches!(updates, Err(CallError::HasWebhook)), Ordering::Relaxed);
        if let Err(CallError::RetryAfter(wait)) = &updates {
            sleep(*wait).await;
        }
        updates.map_err(|error| self.api.explain(error))
    }

    /// Acts before it moves the offset, so that the next reader gets the update again if this process dies in between.
    async fn handle(&self, update: Update) -> Result<()> {
        let sent = match update.kind {
            UpdateKind::CallbackQuery(press) => {
                let toast = self.deliver_press(&press)?;
                self.save_offset_after(update.id)?;
                self.api.call(self.api.requests.answer_callback_query(press.id).text(toast)).await.map(drop)
            }
            UpdateKind::Message(message) => {
                let reply = self.run_command(&message);
                self.save_offset_after(update.id)?;
                match reply {
                    Some(reply) => self.send_text(&reply).await,
                    None => Ok(()),
                }
            }
            // An update that teloxide cannot parse comes here too, and must not hold up later updates.
            _ => {
                log::debug!(
                    "skipped Telegram's update {}, which is not a message or a press that can be read",
                    update.id.0
                );
                return self.save_offset_after(update.id);
            }
        };
        if let Err(error) = sent {
            log::debug!("{error:#}");
        }
        Ok(())
    }

    /// Returns the text that the user who pressed is shown.
    fn deliver_press(&self, press: &CallbackQuery) -> Result<&'static str> {
        let message = match &press.message {
            Some(message) if self.bot.is_owner(message.chat().id.0, press.from.id.0) => message,
            _ => return Ok("You may not answer this."),
        };
        let (nonce, key) = press.data.as_deref().and_then(|data| data.split_once(':')).unwrap_or_default();
        let is_open = self.relay.deliver(nonce, message.id(), key)?;
        Ok(if is_open { "Received." } else { "This prompt is closed." })
    }

    /// Returns the reply, or `None` if the message is not a command from the owner.
    fn run_command(&self, message: &Message) -> Option<String> {
        let user = message.from.as_ref()?.id;
        if !self.bot.is_owner(message.chat.id.0, user.0) {
            return None;
        }
        // teloxide drops the text of a message whose formatting it does not know, and that text could be `/lock`.
        if let MessageKind::Empty {} = message.kind {
            return Some("That message could not be read, so nothing was done. To lock, send /lock alone.".to_owned());
        }
        Some(match Command::parse(message.text()?)? {
            Command::Lock { reason } => self.lock(reason, user).unwrap_or_else(|error| format!("{error:#}")),
            Command::Status => self.state.status(),
            Command::Help => HELP.to_owned(),
        })
    }

    fn lock(&self, reason: &str, user: UserId) -> Result<String> {
        let warnings = self.state.lock(reason, &format!("Telegram user {user}"))?;
        let mut reply = "Locked. Every server refuses until you run `mcp-warden unlock`.".to_owned();
        for warning in warnings {
            reply += &format!("\nWarning: {warning}");
        }
        Ok(reply)
    }

    fn saved_offset(&self) -> Option<i32> {
        let path = self.offset_file();
        let saved_at = fs::metadata(&path).ok()?.modified().ok()?;
        if saved_at.elapsed().unwrap_or_default() >= OFFSET_LIFETIME {
            return None;
        }
        fs::read_to_string(path).ok()?.parse().ok()
    }

    fn save_offset_after(&self, update: UpdateId) -> Result<()> {
        let path = self.offset_file();
        let replace = || {
            let mut draft = tempfile::NamedTempFile::new_in(&self.relay.directory)?;
            write!(draft, "{}", u64::from(update.0) + 1)?;
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            std::io::Result::Ok(())
        };
        replace().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Each bot numbers its own updates. The part of a token before the colon is the bot's public id.
    fn offset_file(&self) -> PathBuf {
        let (bot_id, _) = self.bot.token.split_once(':').unwrap_or_default();
        self.relay.directory.join(format!("offset-{bot_id}"))
    }
}

impl<'a> Command<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim();
        let (word, argument) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        // In a group, a command comes as `/lock@name_of_bot`.
        let name = word.split_once('@').map_or(word, |(name, _)| name);
        match name.to_ascii_lowercase().as_str() {
            "/lock" => Some(Self::Lock { reason: argument }),
            "/status" => Some(Self::Status),
            "/start" | "/help" => Some(Self::Help),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them() {
        let cases = [
            ("/lock", Some(Command::Lock { reason: "" })),
            (" /Lock@warden_bot lost my laptop\n", Some(Command::Lock { reason: "lost my laptop" })),
            ("/STATUS", Some(Command::Status)),
            ("/start", Some(Command::Help)),
            ("/locker", None),
            ("/unlock", None),
            ("please /lock", None),
            ("", None),
        ];
        for (text, command) in cases {
            assert_eq!(Command::parse(text), command, "{text:?}");
        }
    }
}
