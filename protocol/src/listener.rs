//! What a caller says to a listener: the socket of a service, or the door of a confined run.
//!
//! The listener sends a [`Greeting`], the caller a [`Request`], and the listener a [`Response`]. The listener then
//! hands the connection to a broker on its own side, and reads no more of it. No caller ever has a socket to the vault.

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::frame::Message;
use crate::limits;
use crate::message::Reply;
use crate::operation::Operation;
use crate::session::FrontEnd;

/// The listener's first byte, which it sends once it knows who the caller is.
pub enum Greeting {
    NotAllowed,
    Welcome,
    TooManySessions,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub front_end: FrontEnd,
    /// Narrows the session to these entries.
    pub only: Option<Vec<String>>,
    /// At a service, a user's sessions with the same token are one run in the log. A door sets its own.
    #[serde(default)]
    pub run_token: Option<String>,
    /// A door sets it for the callers that it passes on to a service.
    #[serde(default)]
    pub is_confined: bool,
    /// A door then starts no broker, and describes its sandbox in one frame after the response.
    #[serde(default)]
    pub asks_about_sandbox: bool,
}

impl Request {
    pub fn new(front_end: FrontEnd, only: Option<Vec<String>>) -> Self {
        Self { front_end, only, run_token: None, is_confined: false, asks_about_sandbox: false }
    }
}

/// For [`FrontEnd::Tools`] at a service, one byte follows that carries the socket for the caller's own desk.
#[derive(Serialize, Deserialize)]
pub struct Response(pub Result<(), Failure>);

/// What the broker of [`FrontEnd::Command`] reads.
#[derive(Serialize, Deserialize)]
pub struct Command(pub Operation);

#[derive(Serialize, Deserialize)]
pub struct CommandReply(pub Reply);

/// What comes back for [`FrontEnd::Server`]. The lengths are those of raw bytes that follow the frame.
#[derive(Serialize, Deserialize)]
pub enum ServerOutput {
    Stdout { length: usize },
    Stderr { length: usize },
    Exited { code: i32 },
}

impl Message for Request {
    const MAX_BYTES: usize = 64 << 10;
}

impl Message for Response {
    const MAX_BYTES: usize = 64 << 10;
}

impl Message for Command {
    const MAX_BYTES: usize = limits::BODY_BYTES;
}

impl Message for CommandReply {
    const MAX_BYTES: usize = limits::MESSAGE_BYTES;
}

impl Message for ServerOutput {
    const MAX_BYTES: usize = 1024;
}
