//! Values between JSON and each database, with nothing lost or rounded.

pub mod mysql;
pub mod postgres;
pub mod redis;
mod statement;
mod value;

pub use self::statement::{distinct_names, is_for_rows, verb};
pub(crate) use self::value::bytes;
pub use self::value::{Class, base64, integer, plain};
