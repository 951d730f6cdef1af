//! Walking the whole chain.

use anyhow::Result;
use serde::Serialize;

use super::chain;
use super::log::Log;
use super::record::Record;
use crate::keys::Keys;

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
            let mut verdict = Verdict::default();
            let log = open.connection.transaction()?;
            verdict.problem = match find_problem(&log, keys, &mut verdict) {
                Err(error) if is_damage(&error) => Some(format!("the log's file is damaged ({error})")),
                problem => problem?,
            };
            Ok(verdict)
        })
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
    code == Some(rusqlite::ErrorCode::DatabaseCorrupt)
}

fn find_problem(log: &rusqlite::Connection, keys: &Keys, verdict: &mut Verdict) -> Result<Option<String>> {
    if let Some(problem) = walk(log, keys, verdict)? {
        return Ok(Some(problem));
    }
    // Servers find locks and narrowings through an index, which the walk does not read.
    let integrity: String = log.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if integrity != "ok" {
        return Ok(Some(format!("the log's file is damaged ({})", protocol::text::visible(&integrity))));
    }
    Ok(match chain::head(log, Some(keys)) {
        Ok(Some(head)) if head.seq == verdict.records - verdict.uncovered => None,
        Ok(Some(_)) => Some("the log's head was set back".to_owned()),
        Ok(None) => Some("the log has no head: it went missing, or was replaced".to_owned()),
        Err(error) => Some(error.to_string()),
    })
}

fn walk(log: &rusqlite::Connection, keys: &Keys, verdict: &mut Verdict) -> Result<Option<String>> {
    let mut query = log.prepare("SELECT * FROM records ORDER BY seq")?;
    let mut rows = query.query([])?;
    let mut previous = Vec::new();
    // In a log that starts afresh, version 0.7.0 gave no record a MAC until the owner unlocked.
    let mut has_started = false;
    let mut unexplained = None;
    while let Some(row) = rows.next()? {
        let seq = verdict.records + 1;
        let hash = row.get::<_, Vec<u8>>("hash");
        let mac = row.get::<_, Option<Vec<u8>>>("mac");
        let (Ok(record), Ok(hash), Ok(mac)) = (Record::from_row(row), hash, mac) else {
            return Ok(Some(format!("record {seq} was edited")));
        };
        if record.seq != seq {
            return Ok(Some(format!("record {seq} was removed or renumbered")));
        }
        if record.hash(&previous)? != *hash {
            return Ok(Some(format!("record {seq} was edited or moved")));
        }
        has_started |= record.starts_a_head();
        if mac.is_none() && has_started && !record.may_lack_a_mac() {
            unexplained.get_or_insert(seq);
        }
        match mac {
            None => verdict.uncovered += 1,
            Some(mac) if chain::has_genuine_mac(keys, &hash, &mac) => verdict.uncovered = 0,
            Some(_) => return Ok(Some(format!("record {seq}, or one before it, was forged: its MAC is wrong"))),
        }
        verdict.records = seq;
        previous = hash;
    }
    // With no head, every MAC may have been stripped, which says more.
    let has_head = log.prepare("SELECT 1 FROM head")?.exists([])?;
    let forged = unexplained.filter(|_| has_head);
    Ok(forged
        .map(|seq| format!("record {seq} was forged: it has no MAC, which only a narrowing or a failure may lack")))
}
