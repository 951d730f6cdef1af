//! Linking records: each hash covers the one before, and the head's tag covers the newest MAC and the lock.

use anyhow::{Result, ensure};
use rusqlite::{Connection, OptionalExtension};

use super::record::{CONTROL, Record};
use crate::store::Keys;

pub(super) struct Head {
    pub seq: i64,
    pub lock: Option<i64>,
}

/// The head, checked if `keys` are at hand. A log has none until `init` or `unlock` gives it one.
pub(super) fn head(log: &Connection, keys: Option<&Keys>) -> Result<Option<Head>> {
    let mut query = log.prepare_cached("SELECT head.seq, lock, tag, hash FROM head LEFT JOIN records USING (seq)")?;
    let read = |row: &rusqlite::Row<'_>| Ok((Head { seq: row.get(0)?, lock: row.get(1)? }, row.get(2)?, row.get(3)?));
    let Some((head, tag, hash)): Option<(Head, Vec<u8>, Option<Vec<u8>>)> = query.query_row([], read).optional()?
    else {
        return Ok(None);
    };
    let is_true = |keys: &Keys| keys.verifies("audit head", &[&head.claim(keys), &hash.unwrap_or_default()], &tag);
    ensure!(keys.is_none_or(is_true), "record {}, the newest with a MAC, was edited or removed", head.seq);
    Ok(Some(head))
}

impl Head {
    /// With the directory's id, so that a log from another directory of the same keychain does not pass.
    fn claim(&self, keys: &Keys) -> Vec<u8> {
        format!("{} {} {}", keys.member.id, self.seq, self.lock.unwrap_or(0)).into_bytes()
    }
}

/// The record of the lock in force: a newer one than the head knows of, or else the head's.
pub(super) fn lock_record(log: &Connection, head: Option<&Head>) -> Result<Option<i64>> {
    let mut query =
        log.prepare_cached("SELECT max(seq) FROM records WHERE kind = 'control' AND action = 'lock' AND seq > ?")?;
    let newer: Option<i64> = query.query_row([head.map_or(0, |head| head.seq)], |row| row.get(0))?;
    Ok(newer.or(head.and_then(|head| head.lock)))
}

pub(super) fn last(log: &Connection) -> Result<(i64, Vec<u8>)> {
    let mut query = log.prepare_cached("SELECT seq, hash FROM records ORDER BY seq DESC LIMIT 1")?;
    Ok(query.query_row([], |row| Ok((row.get(0)?, row.get(1)?))).optional()?.unwrap_or_default())
}

/// Call it inside a write transaction.
pub(super) fn append(log: &Connection, mut record: Record, keys: Option<&Keys>) -> Result<i64> {
    let head = head(log, keys)?;
    let (last_seq, last_hash) = last(log)?;
    record.seq = last_seq + 1;
    record.created_at = format!("{:.3}", jiff::Timestamp::now());
    let hash = record.hash(&last_hash)?;

    let control = record.action.as_deref().filter(|_| record.kind == CONTROL);
    record.insert(log, &hash, keys.map(|keys| keys.tag("audit record", &[&hash])).as_deref())?;
    // Anything else that started a head would make a replaced log look whole.
    if let Some(keys) = keys.filter(|_| head.is_some() || record.starts_a_head()) {
        let lock = if control == Some("unlock") { None } else { lock_record(log, head.as_ref())? };
        let tag = keys.tag("audit head", &[&Head { seq: record.seq, lock }.claim(keys), &hash]);
        log.prepare_cached("REPLACE INTO head VALUES (1, ?, ?, ?)")?.execute((record.seq, lock, tag))?;
    }
    Ok(record.seq)
}
