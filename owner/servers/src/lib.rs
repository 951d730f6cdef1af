//! Wrapped servers: finding one in the config, and planning the directory, variables and command that it starts with.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod command;
mod directory;
mod lookup;
mod new_server;
mod out_of_reach;
mod start;

pub use command::local_command;
pub use directory::directory_needed;
pub use lookup::{find, guard_of, resolve};
pub use new_server::{NewServer, guard_allowing_all, withheld_names};
pub use out_of_reach::check_out_of_reach;
pub use start::{LocalStart, Planner};
