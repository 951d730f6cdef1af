//! Passing a press from the desk that polls to the desk that asked. Each carries a MAC under the bot's token,
//! over the question's nonce, its message and the button.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use ring::hmac;
use state::files::private_directory;
use state::home::Home;

const POLL: Duration = Duration::from_millis(50);

pub struct Relay {
    pub directory: PathBuf,
    key: hmac::Key,
}

/// A file that the poller appends presses to. It exists, and is locked, only while its prompt is open.
pub struct Mailbox<'a> {
    relay: &'a Relay,
    nonce: &'a str,
    _lock: fs::File,
}

impl Relay {
    pub fn new(home: &Home, token: &str) -> Result<Self> {
        let directory = home.state("telegram");
        private_directory(&directory)?;
        Ok(Self { directory, key: hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes()) })
    }

    pub fn expect<'a>(&'a self, nonce: &'a str) -> Result<Mailbox<'a>> {
        let lock = fs::File::create_new(self.path(nonce))?;
        lock.lock()?;
        Ok(Mailbox { relay: self, nonce, _lock: lock })
    }

    /// Returns whether the prompt is still open.
    pub fn deliver(&self, nonce: &str, message: i32, key: &str) -> Result<bool> {
        if !nonce.bytes().chain(key.bytes()).all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(false);
        }
        let Ok(mut mailbox) = fs::File::options().append(true).open(self.path(nonce)) else { return Ok(false) };
        if mailbox.try_lock_shared().is_ok() {
            // Its desk was killed.
            return Ok(fs::remove_file(self.path(nonce)).map(|()| false)?);
        }
        let tag = hmac::sign(&self.key, claim(nonce, message, key).as_bytes());
        mailbox.write_all(format!("\n{key} {}\n", hex::encode(tag)).as_bytes())?;
        Ok(true)
    }

    fn path(&self, nonce: &str) -> PathBuf {
        self.directory.join(format!("{nonce}.presses"))
    }
}

impl Mailbox<'_> {
    /// The key of the first button that was pressed on `message`.
    pub async fn press(&self, message: i32) -> String {
        loop {
            let presses = fs::read_to_string(self.relay.path(self.nonce)).unwrap_or_default();
            for (key, tag) in presses.lines().filter_map(|line| line.split_once(' ')) {
                if self.is_genuine(message, key, tag) {
                    return key.to_owned();
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn is_genuine(&self, message: i32, key: &str, tag: &str) -> bool {
        let Ok(tag) = hex::decode(tag) else { return false };
        hmac::verify(&self.relay.key, claim(self.nonce, message, key).as_bytes(), &tag).is_ok()
    }
}

impl Drop for Mailbox<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.relay.path(self.nonce));
    }
}

fn claim(nonce: &str, message: i32, key: &str) -> String {
    format!("press {nonce} {message} {key}")
}
