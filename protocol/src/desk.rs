//! Everything that vault and desk can say to each other.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::frame::Message;
use crate::operation::Direction;
use crate::prompt::{Choice, Prompt};

#[derive(Serialize, Deserialize)]
pub enum ToDesk {
    /// The bot to serve from now on, or why there is none.
    UseBot(Result<Bot, String>),
    /// `nonce` names the task in its answer, and when it is closed.
    Start { nonce: String, task: Task },
    /// Ends a task. A prompt then shows `outcome`, and a download that was not kept is dropped.
    Close { nonce: String, outcome: String },
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// Answered with `Pressed`.
    Ask { surface: Surface, prompt: Prompt, seconds: u64 },
    /// Answered with `Done` if presses can reach us, or else with `BotHasWebhook`.
    CheckBot,
    /// Sends the bot's chat a line. It fails unless that arrived, and presses can reach us.
    Announce { text: String },
    /// Checks the path, and is answered with `Opened`.
    Open(LocalPath),
    /// Gives the finished download of the same nonce its name.
    FinishDownload,
    /// Runs the command, with the two pipes on the socket for descriptors as its output.
    Run(SecretCommand),
}

/// A file of the user's that a call reads or writes.
#[derive(Serialize, Deserialize)]
pub struct LocalPath {
    pub path: String,
    pub direction: Direction,
    /// The preset's `allowed_local_paths`.
    pub roots: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FromDesk {
    pub nonce: String,
    /// Or why the task failed.
    pub answer: Result<Answer, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Pressed(Choice),
    /// The file is waiting on the socket for descriptors.
    Opened,
    BotHasWebhook,
    Done,
}

pub const BOT_HAS_WEBHOOK: &str = "the bot has a webhook, so Telegram sends its button presses there and not to \
    mcp-warden. Use a bot of its own, or delete the webhook with the Bot API's deleteWebhook";

/// How to fetch a secret from another store. Ours keeps it in this shape.
#[derive(Clone, Serialize, Deserialize)]
pub struct SecretCommand {
    pub program: std::path::PathBuf,
    pub args: Vec<String>,
    /// All that it gets, as it was when the owner agreed.
    pub environment: Vec<(String, Zeroizing<String>)>,
    pub seconds: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bot {
    pub api_url: String,
    pub chat_id: i64,
    pub allowed_users: Vec<u64>,
    /// The name of the secret that `token` is.
    pub token_secret: String,
    pub token: Zeroizing<String>,
    /// The proxy's URL, with its credentials if it needs any.
    pub proxy: Option<Zeroizing<String>>,
    pub extra_roots: Option<String>,
}

impl Bot {
    /// Whether a press or a command counts. A private chat's id is its user's id.
    pub fn is_owner(&self, chat: i64, user: u64) -> bool {
        chat == self.chat_id && (self.allowed_users.contains(&user) || u64::try_from(chat) == Ok(user))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Surface {
    Desktop,
    Telegram { desktop_fallback: bool },
}

impl Message for ToDesk {
    const MAX_BYTES: usize = 4 << 20;
}

impl Message for FromDesk {
    const MAX_BYTES: usize = 64 << 10;
}
