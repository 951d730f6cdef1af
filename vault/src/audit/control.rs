//! What the log tells running servers: the lock, narrowed presets, and that the store has changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::OptionalExtension;

use super::record::{Record, WITHDRAWALS};
use super::{Log, chain, unrecorded};
use crate::store::Keys;

pub(super) const LOG_MISSING: &str = "the audit log went missing or was replaced";

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Lock {
    pub since: String,
    pub reason: String,
}

/// Changes with every control record, and with the log's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    inode: u64,
    pub seq: i64,
}

#[derive(Default)]
pub(crate) struct Narrowings {
    /// For each seal that the log knows of, the one nonce that counts. It is empty for a seal that was destroyed.
    pub nonces: HashMap<String, String>,
    /// Presets that were revoked, removed or denied after a server read its config.
    pub withdrawn: HashSet<String>,
    /// When each preset was last revoked, unless it was confirmed since.
    pub revoked_at: HashMap<String, Timestamp>,
}

/// A record, known by its hash too, so that it is not taken for one of a log that replaced its own.
#[derive(Clone, Default)]
pub(crate) struct Position {
    seq: i64,
    hash: Vec<u8>,
}

/// What ends calls that are under way.
#[derive(Default)]
pub(crate) struct Endings {
    pub locked: bool,
    pub withdrawn: Vec<String>,
}

impl Log {
    pub fn mark(&self) -> Result<Mark> {
        self.with(|open| {
            let mut query =
                open.connection.prepare_cached("SELECT coalesce(max(seq), 0) FROM records WHERE kind = 'control'")?;
            Ok(Mark { inode: open.inode, seq: query.query_row([], |row| row.get(0))? })
        })
    }

    /// Without `keys` the head is taken on trust, and no secret can be read then.
    pub fn lock(&self, keys: Option<&Keys>) -> Result<Option<Lock>> {
        self.recorded_lock(keys).or_else(|error| {
            let waiting = unrecorded::list(&self.home).into_iter().find(|it| it.record.is_control(&["lock"]));
            let reason = waiting.ok_or(error)?.record.summary.unwrap_or_default();
            Ok(Some(Lock { since: "a time that the audit log could not record".to_owned(), reason }))
        })
    }

    fn recorded_lock(&self, keys: Option<&Keys>) -> Result<Option<Lock>> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let head = chain::head(&log, keys)?;
            let unexplained = |reason: &str| Lock { since: "an unknown time".to_owned(), reason: reason.to_owned() };
            let Some(seq) = chain::lock_record(&log, head.as_ref())? else {
                return Ok((keys.is_some() && head.is_none()).then(|| unexplained(LOG_MISSING)));
            };
            let read = |row: &rusqlite::Row<'_>| Ok(Lock { since: row.get(0)?, reason: row.get(1)? });
            let lock =
                log.query_row("SELECT created_at, summary FROM records WHERE seq = ?", [seq], read).optional()?;
            Ok(Some(lock.unwrap_or_else(|| unexplained("the lock's record was removed from the audit log"))))
        })
    }

    /// Whether `lock` was run since `mark`, even if `unlock` followed.
    pub fn locked_since(&self, mark: Mark) -> Result<bool> {
        Ok(self.endings_since(mark)?.locked)
    }

    pub fn endings_since(&self, mark: Mark) -> Result<Endings> {
        self.with(|open| {
            // A log that was replaced starts locked.
            let mut endings = Endings { locked: open.inode != mark.inode, withdrawn: Vec::new() };
            let mut query =
                open.connection.prepare_cached("SELECT * FROM records WHERE kind = 'control' AND seq > ?")?;
            for record in query.query_map([mark.seq], Record::from_row)? {
                let record = record?;
                endings.locked |= record.is_control(&["lock"]);
                if record.is_control(&WITHDRAWALS) {
                    endings.withdrawn.extend(record.preset);
                }
            }
            Ok(endings)
        })
    }

    pub fn position(&self) -> Result<Position> {
        let (seq, hash) = self.with(|open| chain::last(&open.connection))?;
        Ok(Position { seq, hash })
    }

    pub fn narrowings(&self, keys: &Keys, config_read_at: &Position) -> Result<Narrowings> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let mut same_record = log.prepare("SELECT 1 FROM records WHERE seq = ? AND hash = ?")?;
            let is_same_log = same_record.exists((config_read_at.seq, &config_read_at.hash))?;
            let mut found = Narrowings::default();
            let mut query = log.prepare(
                "SELECT r.*, (SELECT hash FROM records WHERE seq = r.seq - 1) AS previous
                 FROM records r WHERE kind = 'control' ORDER BY seq",
            )?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let record = Record::from_row(row)?;
                let previous: Option<Vec<u8>> = row.get("previous")?;
                let mac: Option<Vec<u8>> = row.get("mac")?;
                let hash = record.hash(&previous.unwrap_or_default())?;
                let is_genuine = mac.is_some_and(|mac| keys.verifies("audit record", &[&hash], &mac));
                found.follow_seal(&record, is_genuine);
                let preset = record.preset.clone().unwrap_or_default();
                if record.is_control(&["revoke"]) {
                    found.revoked_at.extend(record.created_at.parse().ok().map(|time| (preset.clone(), time)));
                }
                if record.is_control(&WITHDRAWALS) && (!is_same_log || record.seq > config_read_at.seq) {
                    found.withdrawn.insert(preset);
                }
            }
            Ok(found)
        })
    }
}

impl Narrowings {
    /// A record with no MAC of its own can destroy a seal, and never bring one into force.
    fn follow_seal(&mut self, record: &Record, is_genuine: bool) {
        let Some((nonce, name)) = record.seal() else { return };
        if is_genuine || nonce.is_empty() {
            self.nonces.insert(name.to_owned(), nonce.to_owned());
        } else if let Some(earlier) = self.nonces.get_mut(name) {
            earlier.clear();
        }
        if is_genuine && record.is_control(&["confirm_preset"]) {
            self.revoked_at.remove(name.trim_start_matches("preset/"));
        }
    }
}
