//! What the probe tries from inside a sandbox, before the command starts there.

use std::ffi::OsString;
use std::path::PathBuf;

/// If the probe reaches any of these, the command is not run. In namespaces it also tries this machine's loopback.
#[derive(Debug, Default, Clone)]
pub struct OutOfReach {
    /// The files of the store. One that does not exist is left out.
    pub store: Vec<PathBuf>,
    /// The sockets of the session bus.
    pub bus_paths: Vec<PathBuf>,
    /// The same, for a bus that listens on an abstract socket.
    pub abstract_bus_names: Vec<OsString>,
}
