//! What is kept in `state/` and the keychain: secrets, seals, the lock and the audit log. It decides nothing about a
//! call, and cannot reach the network.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod activity;
pub mod audit;
pub mod backlog;
pub mod crypto;
pub mod files;
pub mod home;
pub mod keys;
pub mod lock;
pub mod pins;
pub mod published;
pub mod run;
pub mod scope;
pub mod seal_name;
pub mod seals;
pub mod sending;
mod server_files;
pub mod staged;
pub mod starts;
pub mod store;
pub mod terminal_answer;
