//! Database presets.

pub mod bound;
pub mod config;
pub mod engine;
pub mod free_sql;
pub mod query;
pub mod rules;
pub mod statement;
