//! A command's own user, mount, PID, IPC and network namespaces, which need no root.
//!
//! Their first process is `mcp-warden __init`. It alone has capabilities there: it builds the view, keeps the covers in
//! place, and takes every other process with it when `exec` ends. The command cannot signal or trace it. `exec` talks
//! to it through a [`Namespaces`], and starts the command as a child of its own that then joins them.

mod covers;
mod forbidden;
mod handle;
mod init;
mod messages;
mod mounts;
mod overlays;
mod processes;
mod root;

pub use forbidden::Forbidden;
pub use handle::{Events, Namespaces, Starting};
pub use init::run_init;
pub(super) use root::PRIVATE;
