//! Guarded MCP servers. Nothing here reads a server's message: each is redacted and handed to the broker.

mod lines;
pub mod link;
pub mod local;
pub mod pins;
pub mod request;
