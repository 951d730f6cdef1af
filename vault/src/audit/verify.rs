//! Walking the whole chain.

use anyhow::Result;
use serde::Serialize;

use super::{Log, Record, chain};
use crate::store::Keys;

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub records: i64,
    /// The newest records, written with no key at hand and not yet covered by a MAC.
    pub uncovered: i64,
    /// The first fault found.
    pub problem: Option<String>,
}

impl Log {
    pub fn verify(&self, keys: &Keys) -> Result<Verdict> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let mut verdict = Verdict::default();
            verdict.problem = match walk(&log, keys, &mut verdict)? {
                Some(problem) => Some(problem),
                None => match chain::head(&log, Some(keys)) {
                    Ok(Some(head)) if head.seq == verdict.records - verdict.uncovered => None,
                    Ok(Some(_)) => Some("the log's head was set back".to_owned()),
                    Ok(None) => Some("the log has no head: it went missing, or was replaced".to_owned()),
                    Err(error) => Some(error.to_string()),
                },
            };
            Ok(verdict)
        })
    }
}

fn walk(log: &rusqlite::Connection, keys: &Keys, verdict: &mut Verdict) -> Result<Option<String>> {
    let mut query = log.prepare("SELECT * FROM records ORDER BY seq")?;
    let (mut rows, mut previous) = (query.query([])?, Vec::new());
    while let Some(row) = rows.next()? {
        let seq = verdict.records + 1;
        let read = Record::from_row(row).and_then(|record| Ok((record, row.get("hash")?, row.get("mac")?)));
        let Ok((record, hash, mac)): rusqlite::Result<(Record, Vec<u8>, Option<Vec<u8>>)> = read else {
            return Ok(Some(format!("record {seq} was edited")));
        };
        if record.seq != seq {
            return Ok(Some(format!("record {seq} was removed or renumbered")));
        }
        if record.hash(&previous)? != *hash {
            return Ok(Some(format!("record {seq} was edited or moved")));
        }
        match mac {
            None => verdict.uncovered += 1,
            Some(mac) if keys.verifies("audit record", &[&hash], &mac) => verdict.uncovered = 0,
            Some(_) => return Ok(Some(format!("record {seq}, or one before it, was forged: its MAC is wrong"))),
        }
        (verdict.records, previous) = (seq, hash);
    }
    Ok(None)
}
