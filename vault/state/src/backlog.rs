//! A vault's records that the log could not take when they were due, as on a full disk.
//!
//! They are tried again for as long as the vault runs. If it ends first, its sessions' files stay in `state/running/`,
//! and the next process gives their calls an outcome from those.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::activity::Announced;
use crate::audit::{Log, Record};
use crate::home::Home;
use crate::keys::Keys;

/// Outcomes need no limit, since no call starts while the log cannot be written.
const MOST_REFUSALS: usize = 1000;

pub struct Backlog {
    log: Log,
    waiting: Mutex<VecDeque<Waiting>>,
}

struct Waiting {
    record: Record,
    keys: Option<Keys>,
    /// It keeps other processes from taking the session for dead, and so from giving the call a second outcome.
    session: Option<Arc<Announced>>,
}

impl Backlog {
    pub fn new(home: &Home) -> Self {
        Self { log: Log::new(home), waiting: Mutex::default() }
    }

    pub fn push(&self, record: Record, keys: Option<&Keys>, session: Option<Arc<Announced>>) {
        let mut waiting = self.waiting();
        if record.call.is_none() && waiting.len() >= MOST_REFUSALS {
            return;
        }
        if let (Some(call), Some(session)) = (record.call, &session) {
            session.note_outcome(call, &record.outcome_in_words());
        }
        waiting.push_back(Waiting { record, keys: keys.cloned(), session });
    }

    /// Stops at the first record that the log still does not take.
    pub fn flush(&self) {
        let mut waiting = self.waiting();
        while waiting.front().is_some_and(|next| self.log.append_late(next.record.clone(), next.keys.as_ref()).is_ok())
        {
            waiting.pop_front();
        }
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<Waiting>> {
        self.waiting.lock().expect("a panic ends the process")
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        self.flush();
        for session in self.waiting().iter().filter_map(|waiting| waiting.session.as_ref()) {
            session.leave_behind();
        }
    }
}
