//! MySQL and MariaDB.

pub mod catalog;
pub mod connection;
mod json_columns;
mod mismatches;
mod privileges;
mod server;
mod transaction;
mod values;
