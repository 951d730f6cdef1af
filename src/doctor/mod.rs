//! `doctor`'s checks. Each says what it found, and a fault comes with its fix.

mod checks;
pub mod probe;
mod report;
mod walls;

pub use checks::{GUESSABLE, check_all};
pub use report::{Level, Report};
