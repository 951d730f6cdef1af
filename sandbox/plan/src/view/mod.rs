//! What a command in namespaces sees of the machine: the system, what it was granted, and a home of its own.

pub(crate) mod copies;
pub(crate) mod home;
pub(crate) mod layout;
mod planned;
mod pnpm;
pub(crate) mod settings;
mod slot;
mod sockets;
pub(crate) mod variables;
mod walk;

pub use planned::{PlannedView, Wanted};
