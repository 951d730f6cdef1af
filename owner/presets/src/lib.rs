//! Help with writing presets: templates, OpenAPI descriptions, and rules suggested from the audit log.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod openapi;
pub mod suggest;
pub mod templates;
