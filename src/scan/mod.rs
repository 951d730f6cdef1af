//! Finding keys in the files of MCP clients and tools and in `.env` files, and moving them into the store.

pub mod entry;
pub mod findings;
pub mod import;
pub mod known_services;
pub mod remote;
mod rewrite;
pub mod search;
pub mod source;
pub mod tools;
pub mod wrapped_entries;
