//! Changing files that belong to the user, and leaving the rest of each as it was. Nothing here touches a seal.

mod arrays;
mod config;
mod entry;
mod preset_keys;
mod preset_rules;
mod server_rules;
mod spans;
mod tables;
mod text_file;

pub use self::config::{ConfigEdit, EMPTY_CONFIG, create_config};
pub use entry::{EntryEdit, valid_rules};
pub use preset_keys::preset_table;
pub use server_rules::server_rules;
pub use spans::{remove_span, remove_toml};
pub use tables::set_keeping_comment;
pub use text_file::TextFile;
