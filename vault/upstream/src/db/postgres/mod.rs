//! PostgreSQL, by its own protocol: a driver would set the time zone, name its statements, and read values as binary.

pub mod catalog;
pub mod connection;
mod dates;
mod hidden;
mod login;
mod parameters;
mod privileges;
mod values;
mod wire;
