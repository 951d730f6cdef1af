//! `exec --confine`: deciding what the command can reach. The `sandbox` crate has the kernel enforce it.

mod claude_state;
mod dry_run;
mod key_lines;
mod plan;
mod profile;
mod project;
mod protected;
mod reach;
mod settings;
mod system;
mod toolchains;
mod variables;
mod watch;

pub use dry_run::print;
pub use plan::{Plan, Wishes};
