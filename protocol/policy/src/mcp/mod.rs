//! Guarded servers. A server's rules are a preset of their own kind, made from its `[[server]]` table.

mod allow_list;
pub mod destination;
pub(crate) mod narrowing;
pub mod request;
pub mod rules;
