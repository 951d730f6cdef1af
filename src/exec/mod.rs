//! `exec`: a command with placeholders for keys, and a broker and a vault that last as long as it does.
//!
//! This process reads no secret and none of the command's requests. It sets the run up, makes the connections that
//! carry no key, and stands in for the command.

mod certificates;
mod confined_run;
mod dialer;
mod git;
mod placeholders;
mod run;
mod served;
pub mod store_check;

use plan as environment;
pub use run::{Options, run};
