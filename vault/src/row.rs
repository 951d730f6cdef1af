//! One call's audit row. However the call ends, even by being dropped, the row gets its outcome.

use std::sync::Arc;

use anyhow::Result;
use protocol::config::RateLimit;
use protocol::message::Call;
use protocol::operation::Operation;
use protocol::policy;
use protocol::text::{clip, prefix};

use crate::audit::{Decision, Record};
use crate::catalog::Entry;
use crate::session::Session;
use crate::standing::Standing;
use crate::stop::Stop;
use crate::store::Keys;

/// A text is scrubbed this far, and then cut well short of that.
const SCRUBBED_BYTES: usize = 16 << 10;
const KEPT_BYTES: usize = 2500;

pub(crate) struct Row {
    session: Arc<Session>,
    /// Set as soon as the store has answered. It has the key for the MAC.
    pub standing: Option<Arc<Standing>>,
    /// The preset that is called, if the config has it.
    entry: Option<Arc<Entry>>,
    is_malformed: bool,
    stage: Stage,
}

enum Stage {
    Unrecorded(Box<Record>),
    Started(i64),
    Settled,
}

impl Row {
    pub fn new(session: &Arc<Session>, call: &Call) -> Self {
        let (preset, summary) = match &call.operation {
            Operation::ListPresets => ("*".to_owned(), "list presets".to_owned()),
            Operation::Status => ("*".to_owned(), "status".to_owned()),
            Operation::Lock { .. } => ("*".to_owned(), "lock".to_owned()),
            Operation::GetSecret { name } => (format!("__secret__/{name}"), format!("reveal {name}")),
            Operation::Use { preset, action } => {
                (preset.clone(), policy::summary(session.vault.catalog.get(preset).map(|entry| &entry.preset), action))
            }
            Operation::Malformed { preset, .. } => (preset.clone(), "unreadable call".to_owned()),
        };
        let start = Record {
            client: Some(call.client.clone()),
            session: Some(session.id.clone()),
            uid: session.caller.uid,
            ..Record::call(call.operation.tool(), &preset, &summary)
        };
        let entry = session.vault.catalog.get(&preset).cloned();
        Self {
            session: session.clone(),
            standing: None,
            entry,
            is_malformed: matches!(call.operation, Operation::Malformed { .. }),
            stage: Stage::Unrecorded(Box::new(start)),
        }
    }

    /// Commits the call's start, and returns its number.
    pub fn start(&mut self, decision: Decision, via_event: Option<i64>, limit: Option<RateLimit>) -> Result<i64, Stop> {
        let Stage::Unrecorded(start) = &self.stage else { return Err(Stop::refused("this call has already started")) };
        let start = self.scrubbed(Record { via_event, ..start.clone().decided(decision) });
        let seq = self.session.vault.log.start(start, self.keys(), limit)?.map_err(Stop::refused)?;
        self.stage = Stage::Started(seq);
        Ok(seq)
    }

    /// `decision` counts only for a call that never started, which is one record.
    pub fn settle(&mut self, decision: Decision, outcome: Result<i64, String>) {
        let record = match std::mem::replace(&mut self.stage, Stage::Settled) {
            Stage::Unrecorded(start) => start.decided(decision).ended(outcome),
            Stage::Started(seq) => Record::outcome(seq, &self.session.id, outcome),
            Stage::Settled => return,
        };
        if let Err(error) = self.session.vault.log.append(self.scrubbed(record), self.keys()) {
            log::error!("{error:#}");
        }
    }

    /// For a listing, which uses no secret and is recorded only if it is refused.
    pub fn discard(&mut self) {
        self.stage = Stage::Settled;
    }

    fn keys(&self) -> Option<&Keys> {
        self.standing.as_ref().map(|standing| &standing.keys)
    }

    fn scrubbed(&self, mut record: Record) -> Record {
        let keys = self.keys();
        if keys.is_none() {
            // With no fingerprints at hand, a secret in the agent's text could not be taken out.
            record.summary = record.summary.map(|_| "(not kept, as the store was closed; nothing was sent)".to_owned());
        }
        let Record { preset, action, summary, outcome_data, client, .. } = &mut record;
        // A name from the config is not the agent's text, and rate limits count by it.
        let unknown_preset = preset.as_mut().filter(|_| self.entry.is_none());
        let unknown_tool = action.as_mut().filter(|_| self.is_malformed);
        for text in [unknown_preset, unknown_tool, summary.as_mut(), outcome_data.as_mut(), client.as_mut()] {
            let Some(text) = text else { continue };
            if let Some(standing) = &self.standing {
                let start = prefix(text, SCRUBBED_BYTES);
                *text = self.session.vault.scrub_for_owner(standing, self.entry.as_deref(), start);
            }
            *text = clip(text, KEPT_BYTES);
        }
        record
    }
}

impl Drop for Row {
    fn drop(&mut self) {
        let message = match self.stage {
            Stage::Started(_) => {
                "interrupted: the call was cancelled or its session ended, and the request may have been sent"
            }
            _ => "the call was cancelled or its session ended, and nothing was sent",
        };
        self.settle(Decision::Cancelled, Err(message.to_owned()));
    }
}
