//! Files that hold keys: finding them, and making the copies that a confined command gets in their place.

pub(crate) mod names;
mod replacer;
mod stand_in;
#[cfg(test)]
mod tests;

pub use replacer::{NoStoredSecrets, Outcome, Placeholders, Replacer, StoredSecrets};
