//! SSH presets.

pub mod keys;
pub mod wording;
