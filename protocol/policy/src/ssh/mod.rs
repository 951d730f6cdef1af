//! SSH presets: commands and transfers.

pub mod command;
pub mod config;
pub mod parameter;
pub mod rules;
pub mod sftp;
mod template;
