//! Everything that the vault and the client of a session can say to each other.
//!
//! The client opens *exchanges*, each under an id of its choice. An exchange has a stream in each direction, and the
//! vault ends it with one reply. A tool call uses neither stream. A request through the proxy streams its two bodies.
//! A long exchange lasts as long as its session, and each call within it passes the gate by itself.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::call_summary::CallSummary;
use crate::failure::{Failure, Refusal};
use crate::frame::Message;
use crate::limits;
use crate::operation::Operation;
use crate::session::Client;

#[derive(Serialize, Deserialize)]
pub enum ToVault {
    /// Opens an exchange for a call that the broker's own check let through. The vault checks it again.
    Call(Box<Call>),
    /// A call that the broker refused. The vault records it and answers it, and has nothing that it could run.
    Refused(Box<RefusalNote>),
    /// Opens a long exchange with an entry. That sends nothing and reads no secret.
    Connect {
        id: u64,
        entry: String,
    },
    /// Asks for the rules as they are now. It is answered with `Current`.
    CatchUp {
        id: u64,
    },
    Stream {
        id: u64,
        frame: StreamFrame,
    },
    Cancel {
        id: u64,
    },
    /// The agent's input has ended, so nobody is left to wait for an approval.
    InputEnded,
}

#[derive(Serialize, Deserialize)]
pub enum ToBroker {
    Hello(Hello),
    /// The rules have changed.
    Offer(Offer),
    /// Answers `CatchUp`, and a note that came from outdated rules: its call must be judged again.
    Current {
        id: u64,
        offer: Offer,
    },
    Progress {
        id: u64,
        progress: Progress,
    },
    Stream {
        id: u64,
        frame: StreamFrame,
    },
    /// Ends an exchange. A failure that follows stream frames means that the stream was cut.
    Reply {
        id: u64,
        reply: Reply,
    },
}

/// A result is JSON, kept as text so that numbers keep their digits.
pub type Reply = Result<Box<RawValue>, Failure>;

/// The same in both directions. `Data` and `Message` count against the receiver's window.
#[derive(Serialize, Deserialize)]
pub enum StreamFrame {
    /// This many raw bytes follow the frame. A length of 0 ends the sender's data.
    Data { length: usize },
    /// A message between a front end and its driver, which the code between them does not read.
    Message(Box<RawValue>),
    /// The sender of this frame has room for so many more bytes.
    WindowUpdate { bytes: usize },
}

/// What a `Data` or a `Message` frame delivers.
pub enum Payload {
    Data(Vec<u8>),
    Message(Box<RawValue>),
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    /// The name and version that the agent's client gave itself.
    pub client: String,
    /// The long exchange that the call belongs to.
    pub within: Option<u64>,
    pub operation: Operation,
}

#[derive(Serialize, Deserialize)]
pub struct RefusalNote {
    pub id: u64,
    pub client: String,
    pub tool: String,
    pub preset: String,
    /// `None` if the call could not be read.
    pub summary: Option<CallSummary>,
    pub refusal: Refusal,
    /// The version of the rules that refused it. `None` if no rules could allow it.
    pub judged_by: Option<u64>,
}

/// The vault's first frame.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    /// As the supervisor has opened the session.
    pub client: Client,
    pub offer: Offer,
    pub allow_missing_seccomp: bool,
    /// Whether the agent runs under `exec --confine`.
    pub is_confined: bool,
}

/// What the entries in a session's scope allow. It names no host and no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    /// It grows with each change.
    pub version: u64,
    /// A list of the policy crate's `Rules`.
    pub presets: Box<RawValue>,
}

/// Numbers only, so that progress needs no redaction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Progress {
    /// `on_terminal` says that only `mcp-warden approve` shows the prompt.
    WaitingForOwner {
        seconds: u64,
        on_terminal: bool,
    },
    Transferred {
        bytes: u64,
        total: Option<u64>,
    },
}

impl Offer {
    /// For a client that uses no entry.
    pub fn empty() -> Self {
        Self { version: 0, presets: RawValue::from_string("[]".to_owned()).expect("it is JSON") }
    }
}

impl Payload {
    /// How much of a window it takes. Each has a fixed part too, so that a window also bounds their number.
    pub fn cost(&self) -> usize {
        const FIXED_BYTES: usize = 256;
        FIXED_BYTES + self.length()
    }

    pub fn length(&self) -> usize {
        match self {
            Self::Data(bytes) => bytes.len(),
            Self::Message(message) => message.get().len(),
        }
    }

    /// The frame, and the raw bytes that follow it.
    pub fn into_frame(self) -> (StreamFrame, Vec<u8>) {
        match self {
            Self::Data(bytes) => (StreamFrame::Data { length: bytes.len() }, bytes),
            Self::Message(message) => (StreamFrame::Message(message), Vec::new()),
        }
    }
}

impl Message for ToVault {
    // JSON escapes make a text body up to six times as long.
    const MAX_BYTES: usize = 7 * limits::BODY_BYTES;
}

impl Message for ToBroker {
    const MAX_BYTES: usize = limits::STREAM_MESSAGE_BYTES + 1024;
}
