//! The front end behind `exec`: an HTTP proxy. It reads what programs send, and can open no file and no connection.
//!
//! `front.rs` sorts each request. One with a placeholder goes to the vault (`keyed/`), and any other goes on without
//! a key (`keyless.rs`, `tunnel.rs`), over a connection that `exec` has made (`dialer.rs`).
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod answer;
mod dialer;
mod front;
mod head_watch;
mod keyed;
mod keyless;
mod note;
mod own_login;
pub mod placeholder;
mod run;
mod serve;
mod slots;
mod tls;
mod tunnel;

pub use serve::{Sockets, serve};
