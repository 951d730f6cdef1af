//! A file's text without its keys.

mod replacer;
mod stand_in;
#[cfg(test)]
mod tests;

pub(crate) use replacer::{Key, Text};
pub use replacer::{NoStoredSecrets, Outcome, Placeholders, Replacer, StoredSecrets};
