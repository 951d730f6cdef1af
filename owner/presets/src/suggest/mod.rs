//! Rules to add to a preset and rules to remove from it, going by its calls in the audit log.

mod items;
mod patterns;

pub use items::{Item, apply, choose, items_for};
pub use patterns::Suggestion;
