//! The door by which our own commands, started inside `exec --confine`, reach their run outside.
//!
//! It is a TCP port, since older kernels must refuse a confined command every Unix socket. It opens on two things: a
//! session with the run's vault, as a service's caller has one, and a wrapped server's standard streams.

mod inside;
mod outside;
mod wire;
mod wrapped_server;

pub use inside::Door;
pub use outside::{Doorway, Keeper};
pub use wrapped_server::Launcher;
