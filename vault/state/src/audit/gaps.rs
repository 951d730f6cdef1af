//! Where records were pruned. A gap carries the chain across, and a record with a MAC vouches for all gaps.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::Connection;

use crate::crypto;

#[derive(Clone)]
pub(super) struct Gap {
    /// The number of the first record that is missing.
    pub first: i64,
    /// The hash of the record before the gap, which may have no MAC of its own. Empty at the log's start.
    pub hash_before: Vec<u8>,
    /// The hash of the last record that is missing.
    pub last_hash: Vec<u8>,
}

/// Each gap, by the number of the record after it.
#[derive(Default)]
pub(super) struct Gaps(pub BTreeMap<i64, Gap>);

impl Gaps {
    pub fn read(log: &Connection) -> Result<Self> {
        let mut query = log.prepare("SELECT next, first, hash_before, last_hash FROM gaps")?;
        let gaps = query.query_map([], |row| {
            Ok((row.get(0)?, Gap { first: row.get(1)?, hash_before: row.get(2)?, last_hash: row.get(3)? }))
        })?;
        Ok(Self(gaps.collect::<Result<_, _>>()?))
    }

    /// Stores the gaps, and deletes the records in them.
    pub fn write(&self, log: &Connection) -> Result<()> {
        log.execute("DELETE FROM gaps", [])?;
        for (next, Gap { first, hash_before, last_hash }) in &self.0 {
            let mut insert = log.prepare_cached("INSERT INTO gaps VALUES (?, ?, ?, ?)")?;
            insert.execute((next, first, hash_before, last_hash))?;
            log.prepare_cached("DELETE FROM records WHERE seq >= ? AND seq < ?")?.execute((first, next))?;
        }
        Ok(())
    }

    pub fn contain(&self, seq: i64) -> bool {
        self.0.range(seq + 1..).next().is_some_and(|(_, gap)| gap.first <= seq)
    }

    /// `None` if there are no gaps.
    pub fn digest(&self) -> Option<String> {
        let mut digest = None::<[u8; 32]>;
        for (next, Gap { first, hash_before, last_hash }) in &self.0 {
            let earlier = digest.unwrap_or_default();
            digest =
                Some(crypto::digest(&[&earlier, &next.to_be_bytes(), &first.to_be_bytes(), hash_before, last_hash]));
        }
        digest.map(hex::encode)
    }
}
