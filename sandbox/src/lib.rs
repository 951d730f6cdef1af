//! Starting our processes and confining them. This is the only crate that may use `unsafe`.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

pub mod binary;
pub mod descriptors;
pub mod environment;
pub mod foreground;
mod grants;
mod out_of_reach;
mod outcome;
pub mod probe;
mod program;
pub mod spawn;
pub mod supervisor;
pub mod view;
pub mod writable;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

pub use grants::{Grants, Kernel, Network, Role};
#[cfg(target_os = "linux")]
pub use linux::{command, confine, filter_syscalls, harden, network};
#[cfg(target_os = "macos")]
pub use macos::{command, confine, filter_syscalls, harden};
pub use out_of_reach::OutOfReach;
pub use outcome::{Enforcement, NoFilter};
pub use program::find_program;
pub use spawn::exit;
