//! Confining somebody else's program, for `exec --confine`. Whatever the program starts inherits the sandbox.

mod kernel;
mod landlock;
mod orphans;
mod seccomp;
mod spawn;
mod terminals;

pub use kernel::check_kernel;
pub use orphans::{adopt_orphans, kill_orphans};
pub use spawn::Sandbox;
