//! The listeners by which callers that are not trusted reach a vault: a service's socket, and a confined run's door.
//!
//! A listener finds out who the caller is (`service.rs`, `door.rs`), and reads one short request that names a front end
//! (`callers.rs`). It then starts a broker on its own side and hands it the connection. So a caller never has a
//! socket to the vault.

pub(crate) mod callers;
mod deadline;
pub(crate) mod door;
mod quota;
pub(crate) mod server_launcher;
pub(crate) mod service;
