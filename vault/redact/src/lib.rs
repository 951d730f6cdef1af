//! What comes back: redaction, hidden fields, and fitting a result to its limits. No I/O and no runtime.
//!
//! A reply is hidden, selected, redacted and cut, in that order. [`Redacted`] is the only thing that a session sends
//! to the broker. Replies stay JSON text throughout, so numbers keep their digits and memory stays near their size.
//!
//! This crate is internal to mcp-warden. It offers nothing to other programs, and its items may move in any release.

mod blank;
mod body;
mod cut;
mod fit;
mod hidden;
mod layers;
mod redacted;
mod redactor;
mod secret;
mod select;

pub use body::{BodyFacts, show_body};
pub use cut::{Cut, cut, fitting_prefix};
pub use fit::{Shown, fit};
pub use hidden::HiddenFields;
pub use redacted::Redacted;
pub use redactor::{OVERLAP_BYTES, Redactor, blank_exactly, finished_bytes};
pub use secret::Secret;
pub use select::{select, select_in_row};
