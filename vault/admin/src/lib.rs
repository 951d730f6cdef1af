//! What the owner's commands do to the state. Whatever widens access asks the owner, and narrowing never does.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod admin;
mod backup;
mod backup_file;
mod bot_token;
mod confirm;
mod consent;
pub mod edit;
mod lock;
mod passphrase;
mod presets;
mod profiles;
mod prune;
mod secrets;
mod server_login;
mod server_starts;
mod server_tools;
mod servers;
mod settings;
mod setup;
mod stored_values;
mod terminal;
mod unconfirmed;

pub use admin::Admin;
pub use backup_file::Backup;
pub use confirm::{Agreed, Proposal};
pub use consent::AtTerminal;
pub use lock::{lock, lock_on_record, settle_log};
pub use passphrase::{change_passphrase, close_store, open_store};
pub use presets::{Edited, narrow};
pub use secrets::Adopted;
pub use server_tools::ToolState;
pub use setup::{Setup, StoreChoice, init, needs_init};
pub use terminal::Terminal;
