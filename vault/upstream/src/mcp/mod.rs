//! Guarded MCP servers. Nothing here reads a server's message: each is redacted and handed to the broker.

pub mod link;
pub mod local;
pub mod request;
