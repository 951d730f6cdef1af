//! What `run` tells the broker and the vault of a guarded server, once, at their start.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::frame::Message;

/// For the vault. A local server's standard input, output and error come before it, as descriptors, and a
/// socket: `run` shuts that when the server has exited, and the vault writes to it to have the server ended.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    /// What a local server was started with, and must never be heard to say.
    pub keys: Vec<Zeroizing<String>>,
}

impl Message for Handover {
    const MAX_BYTES: usize = 16 << 20;
}
