//! The part of `doctor` that calls a vault.

pub mod probe;
