//! 32 bytes for each row of the log, in memory. Every count and every list is taken from here, so they agree, and a
//! page reads from the log only the rows that it shows or searches.

use std::collections::HashMap;

use admin::audit_log::Decision;
use anyhow::{Result, bail};
use audit::reader::{Checkpoint, Reader, RowOutline};
use jiff::Timestamp;

use super::query::{BadAddress, Query};

/// How many records are read at a time. A page may have to wait until that many have been read.
const STEP_RECORDS: i64 = 2000;
/// An address cannot ask for an empty name, so calls that named no preset are listed under this name.
const NO_PRESET: &str = "(no preset)";

/// Stands for the name of a preset, a session or a run.
pub type Name = u32;

#[derive(Default)]
pub struct Index {
    /// One entry for each row, oldest first.
    entries: Vec<Entry>,
    names: Vec<String>,
    numbers: HashMap<String, Name>,
    last_record: i64,
    checkpoint_record: i64,
    checkpoint: Checkpoint,
    /// Whether rows are missing because the log is damaged.
    pub has_holes: bool,
}

pub struct Entry {
    pub id: i64,
    /// When the row began, in seconds since 1970.
    pub second: u32,
    pub preset: Name,
    pub run: Name,
    session: Name,
    decision: Option<Decision>,
    /// Whether an agent made the call. Other rows are the owner's commands.
    pub is_call: bool,
    /// Whether the call ran, and could change something.
    pub wrote: bool,
    pub failed: bool,
    pub is_running: bool,
}

impl Entry {
    /// How a call went: its decision, unless it failed. `None` for the owner's commands.
    pub fn result(&self) -> Option<Decision> {
        match (self.is_call, self.failed) {
            (false, _) => None,
            (true, true) => Some(Decision::Failed),
            (true, false) => self.decision,
        }
    }

    pub fn was_refused(&self) -> bool {
        self.result() == Some(Decision::Refused)
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.second.into()).unwrap_or_default()
    }
}

impl Index {
    /// Reads some more of the log, and returns whether it reached the end.
    pub fn advance(&mut self, log: &Reader) -> Result<bool> {
        if log.checkpoint(self.checkpoint_record)? != self.checkpoint {
            *self = Self { checkpoint: log.checkpoint(0)?, ..Self::default() };
        }
        let newest = log.newest()?;
        // If this query fails, so does the next one, which reports the cause.
        let first = log.record_after(self.last_record).unwrap_or(Some(self.last_record + 1));
        let up_to = first.map_or(self.last_record, |first| first.saturating_add(STEP_RECORDS).min(newest));
        let rows = log.outlines_between(self.last_record, up_to)?;
        self.has_holes |= rows.is_none();
        for row in rows.unwrap_or_default() {
            self.put(row);
        }
        // A damaged record has no checkpoint, and the earlier checkpoint then stays.
        if let Ok(checkpoint) = log.checkpoint(up_to) {
            (self.checkpoint_record, self.checkpoint) = (up_to, checkpoint);
        }
        self.last_record = up_to;
        Ok(up_to >= newest)
    }

    /// Inserts the row's entry, or replaces it. A call that was running comes a second time when it ends.
    fn put(&mut self, row: RowOutline) {
        let time: Timestamp = row.created_at.parse().unwrap_or_default();
        let entry = Entry {
            id: row.id,
            second: time.as_second().try_into().unwrap_or_default(),
            decision: row.decision,
            is_call: !row.session.is_empty(),
            wrote: row.writes && row.decision.is_some_and(Decision::ran),
            failed: row.failed,
            is_running: row.is_running,
            preset: self.number_for(if row.preset.trim().is_empty() { NO_PRESET.to_owned() } else { row.preset }),
            run: self.number_for(row.run),
            session: self.number_for(row.session),
        };
        match self.entries.binary_search_by_key(&entry.id, |other| other.id) {
            Ok(place) => self.entries[place] = entry,
            Err(place) => self.entries.insert(place, entry),
        }
    }

    fn number_for(&mut self, name: String) -> Name {
        *self.numbers.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            (self.names.len() - 1) as Name
        })
    }

    pub fn name(&self, name: Name) -> &str {
        &self.names[name as usize]
    }

    /// Every [`Name`] is less than this.
    pub fn name_count(&self) -> usize {
        self.names.len()
    }

    /// The rows that an address asks for, newest first. The caller applies the address's search and position.
    pub fn select<'a>(&'a self, query: &Query) -> Result<impl Iterator<Item = &'a Entry> + use<'a>> {
        // No entry has the largest number, so an unknown name selects nothing.
        let number_of = |key| query.text(key).map(|name| self.numbers.get(name).copied().unwrap_or(Name::MAX));
        let (preset, session, run) = (number_of("preset"), number_of("session"), number_of("run"));
        let decisions_in = |key| query.words(key).iter().map(|word| Decision::from_word(word)).collect::<Vec<_>>();
        let (decisions, results) = (decisions_in("decision"), decisions_in("result"));
        let since = query.time("since")?.map_or(0, Timestamp::as_second);
        let is_of_the_kind: fn(&Entry) -> bool = match query.text("only") {
            None => |_| true,
            Some("calls") => |entry| entry.is_call,
            Some("writes") => |entry| entry.wrote,
            Some("failed") => |entry| entry.failed,
            Some("running") => |entry| entry.is_running,
            Some(_) => bail!(BadAddress("`only` must be calls, writes, failed or running".to_owned())),
        };
        Ok(self.entries.iter().rev().filter(move |entry| {
            i64::from(entry.second) >= since
                && preset.is_none_or(|preset| entry.preset == preset)
                && session.is_none_or(|session| entry.session == session)
                && run.is_none_or(|run| entry.run == run)
                && is_among(entry.decision, &decisions)
                && is_among(entry.result(), &results)
                && is_of_the_kind(entry)
        }))
    }
}

/// An empty `wanted` selects every row. A `None` in it stands for an unknown word, which selects no row.
fn is_among(decision: Option<Decision>, wanted: &[Option<Decision>]) -> bool {
    wanted.is_empty() || (decision.is_some() && wanted.contains(&decision))
}
