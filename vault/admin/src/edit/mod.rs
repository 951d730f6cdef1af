//! Changing files that belong to the user, and leaving the rest of each as it was.

mod arrays;
mod config;
mod spans;
mod text_file;

pub use config::{ConfigEdit, EMPTY_CONFIG, create_config, set_keeping_comment, table_at};
pub use spans::{remove_span, remove_toml};
pub use text_file::TextFile;
