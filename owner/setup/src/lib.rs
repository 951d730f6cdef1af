//! Looking after an installation: the first run, secrets, backups, the lock, the service, and the demo.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod backup;
pub mod demo;
pub mod first_run;
pub mod lock;
pub mod secrets;
pub mod service;
