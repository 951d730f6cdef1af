//! Sessions: what a client of the vault can say, and the exchanges that it opens.

pub(crate) mod calls;
pub(crate) mod frames;
pub(crate) mod guarded_server;
pub(crate) mod listing;
pub(crate) mod login;
pub(crate) mod state;
pub(crate) mod streams;
