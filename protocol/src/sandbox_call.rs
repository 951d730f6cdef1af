//! What `exec` asks of its vault about the sandbox: rows for the log, and the owner's answer on a closed host.

use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::limits::{HOST_ADDRESSES, NAME_BYTES, at_most};

/// What the sandbox's rows have in the place of a preset's name.
pub const SUBJECT: &str = "(sandbox)";

#[derive(Debug, Serialize, Deserialize)]
pub enum SandboxCall {
    Record(SandboxEvent),
    /// Succeeds if the owner says yes.
    Ask(HostQuestion),
    /// Fails once the session has seen the lock.
    CheckLock,
    /// Returns once the sessions of a listener's callers have ended, so that the vault writes no file of theirs.
    AwaitCallers,
}

/// One row of the log. Its paths and other texts may come from the command, and are passed as they are.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SandboxEvent {
    /// `address` is `None` for a connection through the owner's proxy.
    Connected { to: Destination, address: Option<IpAddr> },
    /// `flag` is what would allow it, if anything would.
    ConnectionRefused { to: Destination, reason: String, flag: Option<String> },
    /// A port on which the command listens is now open on this machine.
    DevServerOpened { port: u16 },
    /// A covered file was replaced from outside.
    CoveredAgain { path: String },
    /// A covered file was replaced from outside, and the command was ended.
    NotCovered { path: String, reason: String },
    /// `how` says what was done to something that would have run by itself.
    MadeInert { path: String, how: String },
    /// A file that can run code outside the sandbox. `how` ends a sentence that starts with the path.
    Changed { path: String, how: String },
    /// A setting that the command made has reached the real file at `path`.
    SettingPassedOn { path: String, setting: String },
    /// A setting that the command made was kept from the real file at `path`.
    SettingDropped { path: String, setting: String },
    /// The run gets no more rows of this [`SandboxEvent::kind`].
    LimitReached { kind: String },
}

/// A host and a port, as a program named them.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Destination {
    /// A name, or an address without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct HostQuestion {
    pub to: Destination,
    /// What a yes opens. Empty for a name that has not been looked up, whose public addresses a yes opens.
    pub addresses: Vec<IpAddr>,
    /// Why the host is closed.
    pub reason: String,
    /// The flag that opens it with no question.
    pub flag: String,
    /// Where the command was started.
    pub directory: String,
}

impl SandboxCall {
    /// A prompt must fit a screen. A row's texts are cut as it is written.
    pub fn check_size(&self) -> Result<(), String> {
        let Self::Ask(question) = self else { return Ok(()) };
        at_most("the host", question.addresses.len(), HOST_ADDRESSES, "addresses")?;
        let longest = question.to.host.len().max(question.reason.len()).max(question.flag.len());
        at_most("a part of the question", longest, 2 * NAME_BYTES, "bytes")
    }
}

impl SandboxEvent {
    /// The row's `method`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Connected { .. } => "connected",
            Self::ConnectionRefused { .. } => "connection_refused",
            Self::DevServerOpened { .. } => "dev_server_opened",
            Self::CoveredAgain { .. } => "covered_again",
            Self::NotCovered { .. } => "not_covered",
            Self::MadeInert { .. } => "made_inert",
            Self::Changed { .. } => "changed",
            Self::SettingPassedOn { .. } => "setting_passed_on",
            Self::SettingDropped { .. } => "setting_dropped",
            Self::LimitReached { .. } => "limit_reached",
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}
