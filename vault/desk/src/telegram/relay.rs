//! Passing a press from the desk that polls to the desk that asked. Each press carries a MAC under the bot's token,
//! over the question's nonce, its message and the button.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ring::hmac;
use teloxide_core::types::MessageId;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Relay {
    pub directory: PathBuf,
    mac_key: hmac::Key,
}

/// A file that the polling desk appends presses to. The file exists, and is locked, only while its prompt is open.
pub struct Mailbox<'a> {
    relay: &'a Relay,
    nonce: &'a str,
    _lock: File,
}

impl Relay {
    pub fn new(directory: PathBuf, token: &str) -> Self {
        Self { directory, mac_key: hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()) }
    }

    pub fn open_mailbox<'a>(&'a self, nonce: &'a str) -> Result<Mailbox<'a>> {
        let lock = File::create_new(self.mailbox_path(nonce))?;
        lock.lock()?;
        Ok(Mailbox { relay: self, nonce, _lock: lock })
    }

    /// Returns whether the prompt is still open.
    pub fn deliver(&self, nonce: &str, message: MessageId, button: &str) -> Result<bool> {
        if !nonce.bytes().chain(button.bytes()).all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(false);
        }
        let path = self.mailbox_path(nonce);
        let Ok(mut mailbox) = File::options().append(true).open(&path) else { return Ok(false) };
        if mailbox.try_lock_shared().is_ok() {
            // Nobody holds the lock, so the desk that asked was killed.
            fs::remove_file(path)?;
            return Ok(false);
        }
        let tag = hmac::sign(&self.mac_key, signed_text(nonce, message, button).as_bytes());
        mailbox.write_all(format!("\n{button} {}\n", hex::encode(tag)).as_bytes())?;
        Ok(true)
    }

    fn mailbox_path(&self, nonce: &str) -> PathBuf {
        self.directory.join(format!("{nonce}.presses"))
    }
}

impl Mailbox<'_> {
    /// Waits for the first button that is pressed on `message`, and returns the button's key.
    pub async fn first_press(&self, message: MessageId) -> String {
        loop {
            if let Some(button) = self.read_press(message) {
                return button;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn read_press(&self, message: MessageId) -> Option<String> {
        let text = fs::read_to_string(self.relay.mailbox_path(self.nonce)).ok()?;
        let mut presses = text.lines().filter_map(|line| line.split_once(' '));
        let (button, _) = presses.find(|(button, tag)| self.is_genuine(message, button, tag))?;
        Some(button.to_owned())
    }

    fn is_genuine(&self, message: MessageId, button: &str, tag: &str) -> bool {
        let Ok(tag) = hex::decode(tag) else { return false };
        hmac::verify(&self.relay.mac_key, signed_text(self.nonce, message, button).as_bytes(), &tag).is_ok()
    }
}

impl Drop for Mailbox<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.relay.mailbox_path(self.nonce));
    }
}

fn signed_text(nonce: &str, message: MessageId, button: &str) -> String {
    format!("press {nonce} {} {button}", message.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_press_counts_only_under_the_same_token_and_on_the_same_message() {
        let directory = tempfile::tempdir().unwrap();
        let relay = Relay::new(directory.path().into(), "1:token");
        let other_bot = Relay::new(directory.path().into(), "1:other");
        let mailbox = relay.open_mailbox("abc").unwrap();
        other_bot.deliver("abc", MessageId(7), "approve").unwrap();
        relay.deliver("abc", MessageId(8), "approve").unwrap();
        assert_eq!(mailbox.read_press(MessageId(7)), None);

        assert!(relay.deliver("abc", MessageId(7), "deny").unwrap());
        relay.deliver("abc", MessageId(7), "approve").unwrap();
        assert_eq!(mailbox.read_press(MessageId(7)).as_deref(), Some("deny"));
    }

    #[test]
    fn a_press_reaches_no_prompt_that_has_ended() {
        let directory = tempfile::tempdir().unwrap();
        let relay = Relay::new(directory.path().into(), "1:token");
        drop(relay.open_mailbox("closed").unwrap());
        fs::write(relay.mailbox_path("killed"), "").unwrap();
        for nonce in ["closed", "killed", "../killed"] {
            assert!(!relay.deliver(nonce, MessageId(7), "approve").unwrap());
        }
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }
}
