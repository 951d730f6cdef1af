//! The files of a project that hold keys: finding them, and covering them with copies.
//!
//! `search.rs` says which files are read, and `examiner.rs` whether one holds a key. `covering.rs` keeps the copies of
//! one run, and `git/` keeps them out of the repository.

mod copies;
mod covering;
mod examiner;
mod git;
mod memory;
mod reading;
mod search;
mod shown;

pub use covering::KeyFiles;
