//! Keeping a confined command from planting what later runs by itself, outside the sandbox.
//!
//! A survey at the start records a baseline of all such files. What can be covered cheaply is covered. A second survey
//! at the end makes inert whatever differs from the baseline, unless it is harmless or was only checked out.

mod agent_settings;
mod baseline;
mod commits;
mod content;
mod covers;
mod finding;
mod git_settings;
mod guard;
mod inert;
mod listing;
mod lookout;
mod private_config;
mod private_hooks;
mod scope;
mod scripts;
mod survey;
mod undo;
mod worktrees;

pub use finding::{Finding, Outcome};
pub use guard::Guard;
pub(crate) use guard::Site;
pub(crate) use scope::Scope;
pub(crate) use scope::{is_in, is_of_a_package};
