//! The checks of `doctor`, and the facts that `status` shows. Each fault comes with its fix.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod checks;
mod confinement;
pub mod probe;
mod report;
pub mod status;

pub use checks::check_all;
pub use report::{Level, Report};
