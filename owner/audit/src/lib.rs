//! Reading the audit log. That needs no key.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod event;
pub mod export;
pub mod filter;
pub mod reader;
pub mod table;
pub mod whole;
