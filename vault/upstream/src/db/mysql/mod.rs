//! MySQL and MariaDB.

pub mod connection;
mod values;
