//! The variables of a wrapped server: which it gets, which the owner must confirm, and what the owner is shown of them.

mod parent;
mod values;
mod variables;

pub use parent::added_variables;
pub use values::{Shown, is_redacted, shown};
pub use variables::{Launch, Rules, Treatment, is_withheld};
