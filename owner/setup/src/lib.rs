//! Setting mcp-warden up on a machine.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod first_run;
pub mod service;
