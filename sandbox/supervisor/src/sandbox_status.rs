//! What a confined command can learn of its own sandbox, with `status`.

use protocol::frame::Message;
use protocol::limits::MESSAGE_BYTES;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct SandboxStatus {
    /// "namespaces" or "landlock".
    pub isolation: String,
    /// The places whose changes the owner sees.
    pub writable: Vec<String>,
    /// The places of which the command has its own, which it can write too.
    pub private: Vec<String>,
    /// The first of the files that were covered at the start, since they hold keys.
    pub covered: Vec<String>,
    pub covered_count: usize,
    /// The rule for hosts, in words.
    pub network: String,
    pub refused: Vec<RefusedHost>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RefusedHost {
    /// With its port.
    pub host: String,
    pub reason: String,
    /// The flag of `exec` that would allow it.
    pub flag: Option<String>,
}

impl Message for SandboxStatus {
    const MAX_BYTES: usize = MESSAGE_BYTES;
}
