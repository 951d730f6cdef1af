//! PostgreSQL.

pub mod connection;
mod parameters;
mod values;
