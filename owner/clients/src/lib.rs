//! MCP clients: where each keeps its servers, and reading and editing those files.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod command;
pub mod document;
mod dotenv;
pub mod edit;
pub mod entry;
pub mod files;
pub mod install;
pub mod known;
pub mod place;
mod profiles;
pub mod references;
pub mod remote;
pub mod removal;
pub mod source;
mod syntax_error;
pub mod wrapped_entries;
