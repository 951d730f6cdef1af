//! The kernel's mechanisms for a command's own network, which `exec` sets up and serves from outside.

mod listeners;
mod lookup;
mod netlink;
mod routes;
mod socket;

pub use listeners::Listeners;
pub use lookup::name_exists;
pub use routes::make_every_address_local;
pub use socket::{CallersSocket, NetworkId};
