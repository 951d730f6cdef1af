//! Reading the audit log. That needs no key.

pub mod event;
pub mod filter;
pub mod reader;
pub mod table;
