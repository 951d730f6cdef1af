//! HTTP presets.

pub mod auth;
mod git;
pub mod keys;
pub mod proxied;
pub mod request;
pub mod wording;
