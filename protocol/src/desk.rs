//! Everything that vault and desk can say to each other.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::config::Telegram;
use crate::frame::Message;
use crate::operation::Direction;
use crate::prompt::Prompt;

#[derive(Serialize, Deserialize)]
pub enum ToDesk {
    /// The bot to serve from now on, or why there is none.
    UseBot(Result<Bot, String>),
    /// The answer is a yes if presses can reach us, and a no if the bot has a webhook, which takes them.
    CheckBot { nonce: String },
    /// Sends the bot's chat a line. The answer is a yes if it arrived, and presses can reach us.
    Announce { nonce: String, text: String },
    /// `nonce` names the question in every later message.
    Ask { nonce: String, surface: Surface, prompt: Prompt, seconds: u64 },
    /// The desk checks the path, and sends the open file.
    Open { nonce: String, path: String, direction: Direction, roots: Vec<String> },
    /// Runs the command, with the two pipes on the socket for descriptors as its output. A yes means that it succeeded.
    Run { nonce: String, command: SecretCommand },
    /// Gives a finished download its name.
    Keep { nonce: String },
    /// Ends a question, or drops a download that was not kept.
    Close { nonce: String, outcome: String },
}

#[derive(Serialize, Deserialize)]
pub enum FromDesk {
    /// The button that was pressed, or why the prompt could not be shown.
    Answer { nonce: String, answer: Result<Choice, String> },
    /// The file is waiting on the socket for descriptors.
    Opened { nonce: String },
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
    pub settings: Telegram,
    pub token: Zeroizing<String>,
    /// The proxy's URL, with its credentials if it needs any.
    pub proxy: Option<Zeroizing<String>>,
    pub extra_roots: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Surface {
    Desktop,
    Telegram { desktop_fallback: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Choice {
    Approve,
    Window,
    Deny,
}

impl Choice {
    /// How the choice is spelled in a button's data.
    pub fn key(self) -> &'static str {
        match self {
            Self::Approve => "approve",
            Self::Window => "window",
            Self::Deny => "deny",
        }
    }
}

impl Message for ToDesk {
    const MAX_BYTES: usize = 4 << 20;
}

impl Message for FromDesk {
    const MAX_BYTES: usize = 64 << 10;
}
