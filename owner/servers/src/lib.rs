//! Wrapped servers: planning the directory, variables and command that each starts with.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod command;
mod directory;
mod new_server;
mod out_of_reach;
mod prepare;
mod start;

pub use directory::directory_needed;
pub use new_server::{NewServer, guard_allowing_all, withheld_names};
pub use prepare::{Caller, prepare};
pub use start::{LocalStart, Planner, expected_starts};
