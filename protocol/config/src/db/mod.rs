//! Database presets.

pub mod keys;
pub mod wording;
