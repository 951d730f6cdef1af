//! Walking the whole chain.

use anyhow::Result;
use serde::Serialize;

use super::chain;
use super::gaps::Gaps;
use super::log::Log;
use super::record::Record;
use super::words::Control;
use crate::keys::Keys;

#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub records: i64,
    /// How many records `audit prune` has taken out.
    pub pruned: i64,
    /// How many of the newest records were written with no key at hand, and are not yet covered by a MAC.
    pub uncovered: i64,
    /// The first fault found.
    pub problem: Option<String>,
}

impl Log {
    pub fn verify(&self, keys: &Keys) -> Result<Verdict> {
        self.with(|open| {
            let mut verdict = Verdict::default();
            let log = open.connection.transaction()?;
            verdict.problem = match find_problem(&log, keys, &mut verdict, &mut |_, _, _| {}) {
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

/// Gets each record that verifies, with the previous record's hash and its own hash.
type Visit<'a> = &'a mut dyn FnMut(&Record, &[u8], &[u8]);

pub(super) fn find_problem(
    log: &rusqlite::Connection,
    keys: &Keys,
    verdict: &mut Verdict,
    visit: Visit<'_>,
) -> Result<Option<String>> {
    if let Some(problem) = walk(log, keys, verdict, visit)? {
        return Ok(Some(problem));
    }
    // Servers find locks and narrowings through an index, which the walk does not read.
    let integrity: String = log.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    if integrity != "ok" {
        return Ok(Some(format!("the log's file is damaged ({})", protocol::text::visible(&integrity))));
    }
    Ok(match chain::head(log, Some(keys)) {
        Ok(Some(head)) if head.seq == verdict.records + verdict.pruned - verdict.uncovered => None,
        Ok(Some(_)) => Some("the log's head was set back".to_owned()),
        Ok(None) => Some("the log has no head: it went missing, or was replaced".to_owned()),
        Err(error) => Some(error.to_string()),
    })
}

fn walk(log: &rusqlite::Connection, keys: &Keys, verdict: &mut Verdict, visit: Visit<'_>) -> Result<Option<String>> {
    let gaps = Gaps::read(log)?;
    let mut vouched_gaps = None;
    let mut query = log.prepare("SELECT * FROM records ORDER BY seq")?;
    let mut rows = query.query([])?;
    let mut previous = Vec::new();
    // In a log that starts afresh, version 0.7.0 gave no record a MAC until the owner unlocked.
    let mut has_started = false;
    let mut first_lacking_a_mac = None;
    while let Some(row) = rows.next()? {
        let seq = verdict.records + verdict.pruned + 1;
        let hash = row.get::<_, Vec<u8>>("hash");
        let mac = row.get::<_, Option<Vec<u8>>>("mac");
        let (Ok(record), Ok(hash), Ok(mac)) = (Record::from_row(row), hash, mac) else {
            return Ok(Some(format!("record {seq} was edited")));
        };
        match gaps.0.get(&record.seq) {
            Some(gap) if gap.first == seq && gap.hash_before == previous => {
                verdict.pruned += record.seq - seq;
                previous.clone_from(&gap.last_hash);
            }
            Some(gap) if gap.first == seq => {
                return Ok(Some(format!("record {}, or one before it, was edited", seq - 1)));
            }
            None if record.seq == seq => {}
            _ => return Ok(Some(format!("record {seq} was removed or renumbered"))),
        }
        let seq = record.seq;
        if record.hash(&previous)? != *hash {
            return Ok(Some(format!("record {seq} was edited or moved")));
        }
        has_started |= record.starts_a_head();
        if mac.is_none() && has_started && !record.may_lack_a_mac() {
            first_lacking_a_mac.get_or_insert(seq);
        }
        if mac.is_some() && record.is_one_of(&[Control::Prune]) {
            vouched_gaps.clone_from(&record.detail);
        }
        match mac {
            None => verdict.uncovered += 1,
            Some(mac) if chain::has_genuine_mac(keys, &hash, &mac) => verdict.uncovered = 0,
            Some(_) => return Ok(Some(format!("record {seq}, or one before it, was forged: its MAC is wrong"))),
        }
        verdict.records += 1;
        visit(&record, &previous, &hash);
        previous = hash;
    }
    if vouched_gaps != gaps.digest() {
        return Ok(Some("records were removed, and no prune accounts for them".to_owned()));
    }
    // With no head, every MAC may have been stripped. The missing head is then reported, which says more.
    let has_head = log.prepare("SELECT 1 FROM head")?.exists([])?;
    let Some(seq) = first_lacking_a_mac.filter(|_| has_head) else { return Ok(None) };
    Ok(Some(format!("record {seq} was forged: it has no MAC, which only a narrowing or a failure may lack")))
}
