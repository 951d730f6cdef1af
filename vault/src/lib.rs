//! Who may use a secret. Every decision is made in this crate, and `gate.rs` shows their order.
//!
//! A session reads a broker's frames (`frames.rs`) and takes each call (`calls.rs`) through the gate. Only the gate
//! makes a [`Permit`], and only a permit reads a preset's or a server's secret (`secrets.rs`).
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod approvals;
mod authority;
mod calls;
mod catalog;
mod clearance;
mod confine;
mod contents;
mod dispatch;
mod failure;
mod frames;
mod gate;
mod guarded_server;
mod heading;
mod listing;
mod live_presets;
mod loaded_preset;
mod loader;
mod local_places;
mod login;
pub mod owner;
mod preset_call;
mod preview;
mod published_keys;
mod row;
mod secrets;
mod serve;
mod service;
mod session;
mod snapshot;
mod streams;
mod subject;
mod vault;
mod wrapped_server;

pub use authority::{Authority, Yes};
pub use calls::secrets_for_server;
pub use catalog::Catalog;
pub use failure::{Failure, FailureKind};
pub use gate::{Gate, Permit};
pub use heading::Heading;
pub use loaded_preset::LoadedPreset;
pub use local_places::fill_in_places;
pub use preset_call::PresetCall;
pub use serve::{serve, serve_confined, serve_guarded, serve_login, serve_users};
pub use session::{Caller, Session};
pub use snapshot::confirmed_secrets;
pub use subject::{Confirmed, Subject};
pub use upstream::LocalServer;
pub use vault::{Ancestor, Prepared, Role, Vault};
pub use wrapped_server::WrappedServer;
