//! Everything that broker and vault can say to each other.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::call_summary::CallSummary;
use crate::failure::Refusal;
use crate::frame::Message;
use crate::limits;
use crate::mcp::{Ending, FromServer};
use crate::operation::Operation;
use crate::program::ReplyHead;

#[derive(Serialize, Deserialize)]
pub enum ToVault {
    /// A call that the broker's own check let through. The vault checks it again.
    Call(Box<Call>),
    /// A call that the broker refused. The vault records it and answers it, and has nothing that it could run.
    Refused(Box<RefusalNote>),
    /// Asks for the rules as they are now. It is answered with `Current`.
    CatchUp {
        id: u64,
    },
    Cancel {
        id: u64,
    },
    /// The next chunk of a program's body follows this frame, as raw bytes. An empty one ends the body.
    Chunk {
        id: u64,
        length: usize,
    },
    /// There is room for one more chunk of the reply.
    More {
        id: u64,
    },
    /// Ends the wait for a guarded server's answer to the request of this id, which is given as JSON.
    RequestEnded {
        call: u64,
        id: String,
        ending: Ending,
    },
    /// The client's input has ended, so nobody is left to wait for an approval.
    InputEnded,
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    /// The name and version that the client gave itself.
    pub client: String,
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
    /// There is room for one more chunk of a program's body. None may be sent before the first of these.
    More {
        id: u64,
    },
    /// The start of the reply to a program.
    Head {
        id: u64,
        head: ReplyHead,
    },
    /// The next chunk of that reply follows this frame, as raw bytes.
    Chunk {
        id: u64,
        length: usize,
    },
    FromServer(FromServer),
    /// Ends a call. After a `Head`, an error means that the reply was cut.
    Reply {
        id: u64,
        reply: Reply,
    },
}

/// A service's first byte, before any frame. A welcome may bring the socket for the caller's own desk.
pub enum Greeting {
    Refused,
    Welcome,
    /// The user has no session left. This one lasts just long enough for `lock` or `status`.
    Brief,
}

/// What the presets allow. It names no host and no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Offer {
    /// It grows with each change.
    pub version: u64,
    /// A list of the policy crate's `Rules`.
    pub presets: Box<RawValue>,
}

/// The vault's first frame.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub offer: Offer,
    pub allow_missing_seccomp: bool,
}

/// Numbers only, so that progress needs no redaction.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Progress {
    WaitingForOwner { seconds: u64 },
    Transferred { bytes: u64, total: Option<u64> },
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub is_error: bool,
    /// The error is that something did not work, and not that it was not allowed.
    #[serde(default)]
    pub is_fault: bool,
    /// A JSON object, kept as text so that numbers keep their digits.
    pub result: Box<RawValue>,
}

impl Message for ToVault {
    // JSON escapes make a text body up to six times as long.
    const MAX_BYTES: usize = 7 * limits::BODY_BYTES;
}

impl Message for ToBroker {
    const MAX_BYTES: usize = 3 * limits::RESPONSE_BYTES;
}
