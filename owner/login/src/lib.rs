//! The browser's part of an OAuth login: opening the link, and receiving the redirect.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod browser;
pub mod callback;
