//! Confining somebody else's program, for `exec --confine`. Whatever it starts inherits the walls.

mod calls;
mod files;
mod kernel;
mod leftovers;
mod terminals;
mod walls;

pub use files::listen_out_of_reach;
pub use kernel::check_kernel;
pub use leftovers::{adopt_orphans, end_leftovers};
pub use walls::Sandbox;
