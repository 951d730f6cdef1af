//! The vault's decisions, with a real store and log in a temporary directory, and with no server or other process.

mod approvals;
mod entries;
mod gate;
mod log_chain;
mod seals;
mod sessions;
mod world;
