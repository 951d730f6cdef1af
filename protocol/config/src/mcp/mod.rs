//! Guarded servers' rules.

pub mod keys;
pub mod wording;
