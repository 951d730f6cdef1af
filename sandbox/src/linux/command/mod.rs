//! Confining somebody else's program, for `exec --confine`. Whatever the program starts inherits the sandbox.
//!
//! The first layer is a view of the machine in namespaces of its own. The second is Landlock and seccomp, which can
//! also stand alone on a new enough kernel.

mod kernel;
mod landlock;
mod notifications;
mod orphans;
mod probe;
mod seccomp;
mod socket_calls;
mod spawn;
mod terminals;

pub use kernel::check_landlock;
pub use orphans::{adopt_orphans, kill_orphans};
pub use socket_calls::{SocketCall, SocketCalls, SocketRequest};
pub use spawn::Sandbox;

pub use super::namespaces::{Events, Forbidden, Namespaces, Starting, run_init};
