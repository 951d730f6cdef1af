//! One file for each page.

pub mod audit;
pub mod call;
pub mod overview;
pub mod preset;
pub mod presets;
pub mod run;
pub mod runs;
