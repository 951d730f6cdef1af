//! Where a secret goes: one folder for each protocol, and `send.rs` as the table of them.
//!
//! Its whole input is a [`Call`]: a checked request, its target, and that preset's secrets. It cannot name the store,
//! the log, the session or the desk, and it decides nothing.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod cache;
mod call;
mod clearance;
mod connections;
mod db;
mod http;
mod local_file;
mod mcp;
mod meter;
mod program;
mod reply_memory;
mod secrets;
mod send;
mod ssh;
mod target;
mod time_limit;
mod tls;
mod tokens;
mod traffic;

pub use cache::{Cache, Deadline, LONGEST_UNUSED, locked};
pub use call::{Call, Reply};
pub use clearance::Clearance;
pub use connections::Connections;
pub use http::sign_in::login;
pub use local_file::{LocalFile, UntrustedFile};
pub use mcp::link::{Listener, ServerLink};
pub use mcp::local::LocalServer;
pub use program::Program;
pub use reply_memory::ReplyMemory;
pub use secrets::{Renewal, Renewer, Secrets};
pub use send::send;
pub use target::{Target, Trust, check_certificates};
pub use time_limit::USUAL_FILE_TIME_LIMIT;
pub use tokens::Tokens;
pub use traffic::Traffic;
