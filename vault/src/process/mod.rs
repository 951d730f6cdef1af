//! The vault process: how it starts, confines itself and ends, and what all its sessions share.

pub(crate) mod confine;
pub(crate) mod serve;
pub(crate) mod vault;
