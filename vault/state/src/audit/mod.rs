//! The audit log: one SQLite file that many servers append to. It also carries the lock and narrowings to them.

mod chain;
mod clock;
mod control;
mod earlier_rows;
mod facts;
mod gaps;
mod log;
mod prune;
mod rate;
mod record;
mod unrecorded;
mod verify;
mod words;

pub use chain::Position;
pub use control::{Changed, Endings, Generation, Lock, Narrowings};
pub use facts::{Bytes, Facts, place_of};
pub use log::{Durability, EVENTS, Log, Start, path};
pub use prune::Pruning;
pub(crate) use record::SealEffect;
pub use record::{Record, SealChange, secret_subject};
pub use verify::Verdict;
pub use words::{Control, Decision, Outcome};
