//! Who may use a secret. Every decision is made in this crate, and `gate.rs` shows their order.
//!
//! A session reads a broker's frames (`frames.rs`) and takes each call (`calls.rs`) through the gate. Only the gate
//! makes a [`Permit`], and only a permit reads a preset's or a server's secret (`secrets.rs`).
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod approvals;
mod audit;
mod gate;
pub mod owner;
mod process;
mod rules;
mod session;

pub use audit::header::AuditHeader;
pub use gate::authority::{Authority, Yes};
pub use gate::permit::{Gate, Permit};
pub use gate::preset_call::PresetCall;
pub use gate::subject::{Confirmed, Subject};
pub use process::serve::{serve, serve_confined, serve_guarded, serve_login, serve_users};
pub use process::vault::{Ancestor, Prepared, Role, Vault};
pub use rules::catalog::Catalog;
pub use rules::loaded_preset::LoadedPreset;
pub use rules::local_places::fill_in_places;
pub use rules::snapshot::confirmed_secrets;
pub use rules::wrapped_server::WrappedServer;
pub use session::calls::secrets_for_server;
pub use session::state::{Caller, Session};
pub use upstream::LocalServer;
