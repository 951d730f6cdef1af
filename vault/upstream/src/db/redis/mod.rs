//! Redis.

pub mod connection;
mod hidden;
