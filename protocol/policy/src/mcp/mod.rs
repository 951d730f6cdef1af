//! Guarded servers. The rules of one are a preset of their own kind, made from its `[[server]]` table.

pub mod config;
pub mod request;
pub mod rules;
