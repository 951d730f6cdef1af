//! What a confined command is given. All else is refused.

use std::path::PathBuf;

/// A directory stands for all that is below it. A path that does not exist is left out.
#[derive(Debug, Default, Clone)]
pub struct Grants {
    /// To read and to run.
    pub read: Vec<PathBuf>,
    /// Only to see the names in them.
    pub list: Vec<PathBuf>,
    /// To read, run and change. A socket that is named here by itself may be connected to.
    pub write: Vec<PathBuf>,
    /// The one TCP port that it may connect to. `None` leaves the network open.
    pub only_port: Option<u16>,
}

/// What this kernel can do, beyond what confining a command needs.
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// Without this, the command can make no Unix socket at all.
    pub guards_socket_paths: bool,
}
