//! Files that hold keys: finding them, and making the copies that a confined command gets in their place.
//!
//! `search.rs` says which files are read, `examiner.rs` whether one holds a key, and `replacer.rs` what its copy is.
//! `key_files.rs` keeps the copies of one run, and `git/` keeps them out of the repository.

mod copies;
mod examiner;
mod git;
mod key_files;
mod memory;
mod replacer;
mod search;
mod stand_in;
#[cfg(test)]
mod tests;

pub use key_files::KeyFiles;
pub use replacer::{NoStoredSecrets, Outcome, Placeholders, Replacer, StoredSecrets};

/// A path for the owner to read. The command may have chosen its name.
fn shown(path: &std::path::Path) -> String {
    protocol::text::visible(&path.to_string_lossy()).to_string()
}
