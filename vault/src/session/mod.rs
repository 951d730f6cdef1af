//! Sessions: what a client of the vault can say, and the exchanges that it opens.

pub(crate) mod accept;
pub(crate) mod calls;
pub(crate) mod frames;
pub(crate) mod listing;
pub(crate) mod long_exchange;
pub(crate) mod offer;
pub(crate) mod run_description;
mod sandbox_calls;
pub(crate) mod scope;
pub(crate) mod sign_in;
pub(crate) mod state;
pub(crate) mod stream;
