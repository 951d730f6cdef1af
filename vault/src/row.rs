//! One call's audit row. However the call ends, even by being dropped, the row gets its outcome.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use policy::RateLimit;
use protocol::operation::Operation;
use protocol::text::{clip, prefix};
use state::audit::{Decision, Outcome, Record, Start};
use state::keys::Keys;

use crate::authority::Authority;
use crate::failure::{Failure, FailureKind};
use crate::session::Session;
use crate::snapshot::Snapshot;

/// A text is scrubbed this far, and then cut well short of that.
const SCRUBBED_BYTES: usize = 16 << 10;
const RECORDED_BYTES: usize = 2500;
const NOT_KEPT: &str = "(not kept, as the store was closed; nothing was sent)";

/// What the row says of a call from its start.
pub struct Heading {
    pub client: Option<String>,
    pub tool: String,
    /// Or the wrapped server.
    pub preset: String,
    pub summary: String,
}

pub(crate) struct Row {
    session: Arc<Session>,
    preset: String,
    /// Set as soon as the store has answered. It has the key for the MAC.
    snapshot: Option<Arc<Snapshot>>,
    stage: Stage,
}

enum Stage {
    Unrecorded(Box<Record>),
    /// It only keeps a guarded server's session going, and gets a row if it fails.
    Routine(Box<Record>),
    /// With the number of its first record.
    Started(i64),
    Ended,
}

impl Row {
    pub fn new(session: &Arc<Session>, heading: Heading) -> Self {
        let record = Record {
            client: heading.client,
            session: Some(session.id.clone()),
            uid: session.caller.uid,
            ..Record::call(&heading.tool, &heading.preset, &heading.summary)
        };
        Self {
            session: session.clone(),
            preset: heading.preset,
            snapshot: None,
            stage: Stage::Unrecorded(Box::new(record)),
        }
    }

    pub fn use_snapshot(&mut self, snapshot: Option<Arc<Snapshot>>) {
        self.snapshot = snapshot;
    }

    /// Commits the call's start unless that would exceed `limit`, and returns its number.
    pub fn start(&mut self, authority: Authority, limit: Option<RateLimit>) -> Result<i64, Failure> {
        let Stage::Unrecorded(record) = &self.stage else {
            return Err(Failure::refused("this call has already started"));
        };
        let mut record = record.clone().decided(authority.decision());
        if let Authority::Window { opened_by } = authority {
            record.via_event = Some(opened_by);
        }
        match self.session.vault.log.start(self.scrubbed(record), self.keys(), limit)? {
            Start::OverRateLimit(reason) => Err(Failure::refused(reason)),
            Start::Recorded(number) => {
                self.stage = Stage::Started(number);
                Ok(number)
            }
        }
    }

    /// One row, at the first of them, stands for all of a session's routine messages.
    pub fn start_routine(&mut self, authority: Authority) -> Result<(), Failure> {
        let Stage::Unrecorded(record) = &self.stage else {
            return Err(Failure::refused("this call has already started"));
        };
        if !self.session.is_connection_recorded.load(Ordering::Relaxed) {
            let connection = Record { summary: Some("connect".to_owned()), ..*record.clone() };
            let connection = connection.decided(authority.decision()).ended(Outcome::Done(200));
            self.session.vault.log.append(self.scrubbed(connection), self.keys())?;
            self.session.is_connection_recorded.store(true, Ordering::Relaxed);
        }
        self.stage = Stage::Routine(record.clone());
        Ok(())
    }

    /// For a call that has started.
    pub fn end(&mut self, outcome: Outcome) {
        if let Stage::Started(number) = std::mem::replace(&mut self.stage, Stage::Ended) {
            self.append(Record::outcome(number, &self.session.id, outcome));
        }
    }

    /// A call that never started is one record.
    pub fn fail(&mut self, failure: &Failure) {
        let outcome = Outcome::Failed(failure.reason.clone());
        if let Stage::Unrecorded(record) | Stage::Routine(record) = &self.stage {
            self.append(record.clone().decided(failure.decision()).ended(outcome.clone()));
        }
        self.end(outcome);
    }

    pub fn discard(&mut self) {
        self.stage = Stage::Ended;
    }

    fn append(&self, record: Record) {
        if let Err(error) = self.session.vault.log.append(self.scrubbed(record), self.keys()) {
            log::error!("{error:#}");
        }
    }

    fn keys(&self) -> Option<&Keys> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.keys)
    }

    fn scrubbed(&self, mut record: Record) -> Record {
        let catalog = self.session.vault.catalog();
        let called = catalog.get(&self.preset).map(Arc::as_ref);
        // Only a refusal repeats what the agent wrote. Other failures are in our own words.
        let is_refusal = record.decision.as_deref() == Some(Decision::Refused.word());
        let mut agents_texts = vec![&mut record.summary, &mut record.client];
        if is_refusal || self.snapshot.is_some() {
            agents_texts.push(&mut record.outcome_data);
        }
        // Our own names are not the agent's text, and rate limits and filters go by them.
        if called.is_none() && self.preset != "*" {
            agents_texts.push(&mut record.preset);
        }
        if !record.action.as_deref().is_some_and(Operation::is_tool) {
            agents_texts.push(&mut record.action);
        }
        for text in agents_texts.into_iter().flatten() {
            *text = match &self.snapshot {
                Some(snapshot) => {
                    let scrubbed = self.session.vault.scrub_for_owner(snapshot, called, prefix(text, SCRUBBED_BYTES));
                    clip(&scrubbed, RECORDED_BYTES)
                }
                // With no fingerprints at hand, a secret in it could not be taken out.
                None => NOT_KEPT.to_owned(),
            };
        }
        record
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        let reason = match self.stage {
            Stage::Unrecorded(_) => "the call was cancelled or its session ended, and nothing was sent",
            Stage::Started(_) => {
                "interrupted: the call was cancelled or its session ended, and the request may have been sent"
            }
            Stage::Routine(_) | Stage::Ended => return,
        };
        self.fail(&Failure::new(FailureKind::Cancelled, reason));
    }
}
