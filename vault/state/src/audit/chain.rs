//! Linking records: each hash covers the hash before it, and the head's tag covers the newest MAC, the lock and the
//! control records.

use anyhow::{Result, ensure};
use rusqlite::Connection;

use super::record::Record;
use super::words::Control;
use crate::keys::Keys;

/// The newest record that has a MAC, and the lock in force at that record.
pub(super) struct Head {
    pub seq: i64,
    pub lock: Option<i64>,
    /// The digest of the control records up to `seq`. A head that an earlier release wrote has none.
    pub controls: Option<Vec<u8>>,
}

/// A place in the log. The record's hash tells it from the record with the same number in a log that replaced this log.
#[derive(Clone, Default)]
pub struct Position {
    pub seq: i64,
    pub(super) hash: Vec<u8>,
}

impl Head {
    /// What the head's tag covers. The directory's id is in it, so a log from another directory of the same keychain
    /// does not verify.
    fn signed_bytes(&self, keys: &Keys) -> Vec<u8> {
        let controls = self.controls.as_ref().map(|digest| format!(" {}", hex::encode(digest))).unwrap_or_default();
        format!("{} {} {}{controls}", keys.member.id, self.seq, self.lock.unwrap_or(0)).into_bytes()
    }
}

/// The head, checked if `keys` are at hand. A log has none until `init` or `unlock` gives it one.
pub(super) fn head(log: &Connection, keys: Option<&Keys>) -> Result<Option<Head>> {
    let mut query =
        log.prepare_cached("SELECT head.seq, lock, tag, hash, controls FROM head LEFT JOIN records USING (seq)")?;
    let mut rows = query.query([])?;
    let Some(row) = rows.next()? else { return Ok(None) };
    let head = Head { seq: row.get(0)?, lock: row.get(1)?, controls: row.get(4)? };
    if let Some(keys) = keys {
        let tag: Vec<u8> = row.get(2)?;
        let hash: Option<Vec<u8>> = row.get(3)?;
        let is_genuine = keys.verifies("audit head", &[&head.signed_bytes(keys), &hash.unwrap_or_default()], &tag);
        ensure!(is_genuine, "record {}, the newest with a MAC, was edited or removed", head.seq);
    }
    Ok(Some(head))
}

/// The record of the lock in force: a lock after the head, or else the head's lock.
pub(super) fn lock_record(log: &Connection, head: Option<&Head>) -> Result<Option<i64>> {
    let mut query =
        log.prepare_cached("SELECT max(seq) FROM records WHERE kind = 'control' AND action = 'lock' AND seq > ?")?;
    let newer: Option<i64> = query.query_row([head.map_or(0, |head| head.seq)], |row| row.get(0))?;
    Ok(newer.or(head.and_then(|head| head.lock)))
}

pub(super) fn last(log: &Connection) -> Result<Position> {
    let mut query = log.prepare_cached("SELECT seq, hash FROM records ORDER BY seq DESC LIMIT 1")?;
    match query.query([])?.next()? {
        Some(row) => Ok(Position { seq: row.get(0)?, hash: row.get(1)? }),
        None => Ok(Position::default()),
    }
}

/// Extends a digest of control records by the next record. Calls are not in the digest, so they can be pruned.
pub(super) fn with_control(digest: &[u8], record: &Record) -> Result<Vec<u8>> {
    Ok(record.hash(digest)?.to_vec())
}

/// The digest of all control records, continued from the head's digest.
fn digest_of_controls(log: &Connection, head: Option<&Head>) -> Result<Vec<u8>> {
    let (after, mut digest) = match head {
        Some(Head { seq, controls: Some(digest), .. }) => (*seq, digest.clone()),
        _ => (0, Vec::new()),
    };
    let mut query = log.prepare_cached("SELECT * FROM records WHERE kind = 'control' AND seq > ? ORDER BY seq")?;
    for record in query.query_map([after], Record::from_row)? {
        digest = with_control(&digest, &record?)?;
    }
    Ok(digest)
}

pub(super) fn has_genuine_mac(keys: &Keys, hash: &[u8], mac: &[u8]) -> bool {
    keys.verifies("audit record", &[hash], mac)
}

/// Appends `record` and returns its number. The caller must hold a write transaction.
pub(super) fn append(log: &Connection, mut record: Record, keys: Option<&Keys>) -> Result<i64> {
    let head = head(log, keys)?;
    let last = last(log)?;
    record.seq = last.seq + 1;
    record.created_at = format!("{:.3}", jiff::Timestamp::now());
    let hash = record.hash(&last.hash)?;
    let mac = keys.map(|keys| keys.tag("audit record", &[&hash]));
    record.insert(log, &hash, mac.as_deref())?;

    // Only `init` and `unlock` start a head. If any record could, a replaced log would look whole.
    if let Some(keys) = keys.filter(|_| head.is_some() || record.starts_a_head()) {
        let lock = if record.is_one_of(&[Control::Unlock]) { None } else { lock_record(log, head.as_ref())? };
        let new = Head { seq: record.seq, lock, controls: Some(digest_of_controls(log, head.as_ref())?) };
        let tag = keys.tag("audit head", &[&new.signed_bytes(keys), &hash]);
        log.prepare_cached("REPLACE INTO head VALUES (1, ?, ?, ?, ?)")?.execute((new.seq, lock, tag, new.controls))?;
    }
    Ok(record.seq)
}
