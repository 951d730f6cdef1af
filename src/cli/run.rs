//! `run`.

use std::path::PathBuf;

use servers::Caller;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-warden run wiki")]
pub struct Run {
    /// The server
    pub name: String,
    /// Use the server of the service on this socket
    #[arg(long, value_name = "PATH")]
    pub connect: Option<PathBuf>,
    /// From a listener: the directory that stands for its caller's
    #[arg(long, hide = true)]
    confined_in: Option<PathBuf>,
    /// From a listener: a place that its caller can change
    #[arg(long, hide = true)]
    writable: Vec<PathBuf>,
    /// From a service's listener: its caller
    #[arg(long, hide = true)]
    for_uid: Option<u32>,
}

impl Run {
    pub fn caller(&self) -> Caller {
        Caller { directory: self.confined_in.clone(), writable: self.writable.clone(), uid: self.for_uid }
    }
}
