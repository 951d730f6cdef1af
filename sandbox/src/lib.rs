//! Starting our processes and confining them. This is the only crate that may use `unsafe`.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod binary;
pub mod descriptors;
pub mod environment;
mod grants;
pub mod probe;
pub mod spawn;
pub mod supervisor;
mod walls;
pub mod writable;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

pub use grants::{Grants, Kernel};
#[cfg(target_os = "linux")]
pub use linux::{command, confine_vault, harden, prepare_broker, seal_broker, seal_proxy};
#[cfg(target_os = "macos")]
pub use macos::{command, confine_vault, harden, prepare_broker, seal_broker, seal_proxy};
pub use spawn::exit;
pub use walls::{FileWall, NoFilter, VaultAccess};
