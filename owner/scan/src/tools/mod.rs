//! The files in which command-line tools keep keys.

mod advice;
pub mod file;
mod formats;
pub mod known;
mod netrc;
mod stored;
