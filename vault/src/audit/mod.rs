//! What each call puts on record.

pub(crate) mod contents;
pub(crate) mod header;
pub(crate) mod row;
pub(crate) mod sandbox;
