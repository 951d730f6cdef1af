//! Telling a key from other text, by its form and by the name that it is kept under. No I/O.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod embedded;
mod lines;
mod named_value;
mod shapes;

pub use embedded::{could_only_be_a_key, is_token, secrets_in};
pub use lines::{holds_key, is_secret};
pub use named_value::{Confidence, Detected, detect, is_placeholder, known_key, stored_key};
