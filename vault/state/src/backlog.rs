//! A vault's records that the log could not take when they were due, as on a full disk.
//!
//! The records are tried again for as long as the vault runs. If the vault ends first, its sessions' files stay in
//! `state/running/`, and the next process takes the calls' outcomes from those files.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::activity::Announced;
use crate::audit::{Log, Record};
use crate::home::Home;
use crate::keys::Keys;

/// How many refusals may wait. Outcomes need no limit, since no call starts while the log cannot be written.
const MOST_REFUSALS: usize = 1000;

pub struct Backlog {
    home: Home,
    waiting: Mutex<Vec<WaitingRecord>>,
}

struct WaitingRecord {
    record: Record,
    keys: Option<Keys>,
    /// The session's file, kept locked so that no other process takes the session for dead and gives the call a second
    /// outcome.
    session: Option<Arc<Announced>>,
}

impl Backlog {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), waiting: Mutex::default() }
    }

    pub fn push(&self, record: Record, keys: Option<&Keys>, session: Option<Arc<Announced>>) {
        let mut waiting = self.waiting();
        if record.call.is_none() && waiting.len() >= MOST_REFUSALS {
            return;
        }
        if let (Some(call), Some(session)) = (record.call, &session) {
            session.note_outcome(call, &record.outcome_in_words());
        }
        waiting.push(WaitingRecord { record, keys: keys.cloned(), session });
    }

    /// The log takes all waiting records or none.
    pub fn flush(&self) {
        let mut waiting = self.waiting();
        let records = waiting.iter().map(|waiting| (&waiting.record, waiting.keys.as_ref()));
        if !waiting.is_empty() && Log::new(&self.home).append_late(records).is_ok() {
            waiting.clear();
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<WaitingRecord>> {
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
