//! What pages are made of.

pub mod calls;
pub mod chart;
pub mod concerns;
pub mod elements;
pub mod policy_facts;
pub mod runs;
