//! `exec --confine`: deciding what the command can reach. The `sandbox` crate has the kernel enforce it.

mod claude;
mod dry_run;
mod git_config;
mod key_lines;
mod plan;
pub mod profile;
mod project;
mod protected;
mod reach;
mod runs_later;
mod settings;
mod system;
mod temporary;
mod toolchains;
mod watch;

pub use dry_run::describe;
pub use key_lines::{holds_key, is_secret};
pub use plan::{Plan, SandboxOptions};
