//! HTTP. `tool_call.rs` answers `proxy_http`, and `relay/` a program under `exec`. Both send through `exchange.rs`.

mod body;
mod body_feed;
mod client;
mod credential;
mod events;
mod exchange;
pub mod mcp;
mod outgoing;
pub mod probe;
pub mod relay;
mod sign_in;
mod tool;
pub mod tool_call;
