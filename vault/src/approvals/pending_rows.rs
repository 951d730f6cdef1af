//! The audit rows of the calls that were told to come back for one prompt's answer. The answer is each row's outcome.

use std::sync::Mutex;

use protocol::failure::Failure;
use state::audit::Outcome;
use upstream::locked;

use crate::gate::authority::Yes;

const LATE_YES: &str =
    "the user said yes later. That sent nothing: if the call was made again, it has a row of its own";

/// Gives a pending row its outcome.
pub(crate) type EndRow = Box<dyn FnOnce(Outcome) + Send>;

/// If this is dropped before an answer comes, each row says that the prompt was closed.
#[derive(Default)]
pub(super) struct PendingRows(Mutex<State>);

#[derive(Default)]
struct State {
    rows: Vec<EndRow>,
    outcome: Option<Outcome>,
}

impl PendingRows {
    pub fn add(&self, end_row: EndRow) {
        let mut state = locked(&self.0);
        match &state.outcome {
            Some(outcome) => end_row(outcome.clone()),
            None => state.rows.push(end_row),
        }
    }

    pub fn end(&self, answer: &Result<Yes, Failure>) {
        let outcome = Outcome::Failed(match answer {
            Ok(_) => LATE_YES.to_owned(),
            Err(failure) => failure.reason.clone(),
        });
        let mut state = locked(&self.0);
        for end_row in std::mem::take(&mut state.rows) {
            end_row(outcome.clone());
        }
        state.outcome = Some(outcome);
    }
}
