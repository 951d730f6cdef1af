//! Database presets.

pub mod config;
pub mod engine;
pub mod rules;
pub mod statement;
