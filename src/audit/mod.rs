//! Reading the audit log. That needs no key.

pub mod event;
pub mod export;
pub mod filter;
pub mod reader;
pub mod table;
pub mod whole;
