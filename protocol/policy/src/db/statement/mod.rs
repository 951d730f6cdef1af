//! What can be told from a statement's words.

pub mod mysql;
pub mod postgres;
pub mod redis;
pub mod verb;
