//! Changing files that belong to the user, and leaving the rest of each as it was.

mod config;
mod text_file;

pub use config::{ConfigEdit, create_config};
pub use text_file::TextFile;
