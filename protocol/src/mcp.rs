//! What passes between the broker of a wrapped server and the vault's driver.
//!
//! The broker takes the client's messages apart, and the vault writes each anew from what it has checked. The server's
//! messages go the other way as redacted text, and only the broker reads them.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::limits::{self, at_most};

/// The members of `params`, in their order.
pub type Params = Vec<(String, Box<RawValue>)>;

/// How much of each end of an overlong message is kept.
pub const END_BYTES: usize = 1024;
pub const CALL_TOOL: &str = "tools/call";
/// The key in a failed tool result's `_meta` that has the failure's code, by which `mcp-warden call` goes.
pub const CODE_IN_META: &str = "mcp-warden/code";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct McpCall {
    pub message: McpMessage,
    /// The revision of MCP in use, which a remote server wants in a header.
    pub version: Option<String>,
    /// The arguments that a remote server's tool wants in headers too.
    pub mirrored: Vec<Mirrored>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum McpMessage {
    Request {
        /// The request's id, as JSON.
        id: String,
        method: String,
        params: Option<Params>,
    },
    Notification {
        method: String,
        params: Option<Params>,
    },
    /// The client's answer to a request that the server has made.
    Response {
        id: String,
        is_error: bool,
        value: Box<RawValue>,
    },
    /// Opens the stream on which a remote server speaks unasked.
    Listen,
    /// Ends a remote server's session.
    Close,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Mirrored {
    /// What follows `Mcp-Param-`.
    pub header: String,
    /// The keys that lead to the value in the arguments.
    pub path: Vec<String>,
}

/// The messages on the stream of a wrapped server's long exchange.
#[derive(Serialize, Deserialize)]
pub enum FromServer {
    Message(Box<RawValue>),
    /// A line that is not JSON as any client reads it.
    Text(String),
    /// A message was over the limit, and was dropped. Its two ends may tell which request it answered.
    TooLong {
        head: String,
        tail: String,
    },
    /// A message was dropped, since the audit log cannot tell whether there is a lock.
    Withheld,
    /// The vault wants a new list of tools before it sends the call of this id.
    ListTools {
        id: String,
    },
    /// A remote server has said all that it will to the request of this id.
    NoMore {
        id: String,
    },
    /// A remote server no longer knows the session.
    SessionEnded,
    /// A local server has exited, or has closed its output.
    Ended,
}

impl FromServer {
    /// `None` for an event in our own words.
    pub fn servers_text(&self) -> Option<&str> {
        match self {
            Self::Message(message) => Some(message.get()),
            Self::Text(line) => Some(line),
            _ => None,
        }
    }

    /// `text` is the message, or its two ends.
    pub fn too_long(text: &[u8]) -> Self {
        let kept = text.len().min(END_BYTES);
        let [head, tail] =
            [&text[..kept], &text[text.len() - kept..]].map(|end| String::from_utf8_lossy(end).into_owned());
        Self::TooLong { head, tail }
    }
}

/// What became of a request, as the broker saw it. It goes to the driver on the stream of the request's own exchange.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// The server answered, with this many bytes.
    Answered(u64),
    AnsweredWithError(u64),
    Unanswered,
    TimedOut,
    Unreadable,
    TooLong,
    Withheld,
    Flooded,
    ServerEnded,
    /// `ToolsListed` and `ToolsNotListed` answer `FromServer::ListTools`. The request itself has not been sent.
    ToolsListed,
    ToolsNotListed,
}

impl Ending {
    /// Why there is no answer, and what to do.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Answered(_) | Self::AnsweredWithError(_) => "the server answered before it was asked",
            Self::Unanswered => "the server's reply ended with no answer",
            Self::TimedOut => "the server gave no answer and no progress within its `timeout_seconds`",
            Self::Unreadable => "the server's answer is not a JSON-RPC message",
            Self::TooLong => "the server's answer was over 16 MiB, and was dropped. Ask for less",
            Self::Withheld => {
                "the server's messages are withheld, since the audit log cannot be read. Run `mcp-warden doctor`"
            }
            Self::ToolsListed => "the server listed its tools, and gave no answer",
            Self::ToolsNotListed => "the server did not list its tools",
            Self::Flooded => "the server floods its client with messages, and was cut off. Restart it in the client",
            Self::ServerEnded => "the server has ended. Its standard error may say why. Restart it in the client",
        }
    }
}

impl McpCall {
    pub fn of(message: McpMessage) -> Self {
        Self { message, version: None, mirrored: Vec::new() }
    }

    pub fn method(&self) -> &str {
        match &self.message {
            McpMessage::Request { method, .. } | McpMessage::Notification { method, .. } => method,
            McpMessage::Response { .. } => "(an answer)",
            McpMessage::Listen => "(listen)",
            McpMessage::Close => "(close)",
        }
    }

    pub fn params(&self) -> &[(String, Box<RawValue>)] {
        match &self.message {
            McpMessage::Request { params, .. } | McpMessage::Notification { params, .. } => {
                params.as_deref().unwrap_or_default()
            }
            _ => &[],
        }
    }

    pub fn param(&self, key: &str) -> Option<&RawValue> {
        self.params().iter().find(|(name, _)| name == key).map(|(_, value)| value.as_ref())
    }

    /// The tool, prompt or resource that it is about.
    pub fn name(&self) -> Option<String> {
        let key = match self.method() {
            CALL_TOOL | "prompts/get" => "name",
            "resources/read" | "resources/directory/read" | "skills/get" => "uri",
            _ => return None,
        };
        crate::json::string(self.param(key)?.get())
    }

    /// What a remote server wants in the header `Mcp-Name`, by which gateways route the request.
    pub fn name_for_header(&self) -> Option<String> {
        let key = match self.method() {
            CALL_TOOL | "prompts/get" => "name",
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => "uri",
            "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
            _ => return None,
        };
        crate::json::string(self.param(key)?.get())
    }

    pub(crate) fn check_size(&self) -> Result<(), String> {
        at_most("the method", self.method().len(), limits::NAME_BYTES, "bytes")?;
        at_most("`params`", self.params().len(), limits::HEADER_COUNT, "members")?;
        at_most("the arguments for headers", self.mirrored.len(), limits::HEADER_COUNT, "entries")?;
        let bytes = match &self.message {
            McpMessage::Response { value, .. } => value.get().len(),
            _ => self.params().iter().map(|(name, value)| name.len() + value.get().len()).sum(),
        };
        at_most("the message", bytes, limits::TO_SERVER_BYTES, "bytes")
    }
}
