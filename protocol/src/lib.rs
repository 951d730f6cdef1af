//! What broker, vault and desk agree on: messages, presets and the policy. No I/O and no runtime.

pub mod config;
pub mod desk;
pub mod frame;
pub mod limits;
pub mod listing;
pub mod message;
pub mod operation;
pub mod policy;
pub mod prompt;
pub mod shape;
pub mod sql;
pub mod text;

/// What stands in a result where a secret stood.
pub const REDACTION_MARK: &str = "[redacted by mcp-warden]";
