//! The two front ends that speak MCP with the agent: our own tools, and in `guard/` the way to a wrapped server.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod actions;
mod arguments;
mod definitions;
mod guard;
mod incoming;
mod link;
mod notice;
mod outgoing;
mod serve;
mod server;
mod stdio;
mod tool_changes;
mod tools;
mod transport;
mod unknown;

pub use guard::serve as serve_wrapped_server;
pub use serve::serve as serve_tools;
pub use stdio::PausedStdio;

#[cfg(test)]
mod tests;
