//! A session's open prompts, late answers and approval windows.

mod flood;
mod open_prompt;
mod pending_rows;
mod waiting;
mod windows;

pub use flood::check_room_for_a_prompt;
pub(crate) use pending_rows::EndRow;
pub(crate) use waiting::{Approvals, Question};
