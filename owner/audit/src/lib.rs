//! Reading, exporting and archiving the audit log. Reading it needs no key.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod details;
pub mod event;
pub mod export;
pub mod filter;
pub mod prune;
pub mod reader;
pub mod table;
