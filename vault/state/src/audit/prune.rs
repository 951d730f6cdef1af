//! Taking old calls out of the log. Control records always stay, since seals, revocations and the lock rest on them.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use policy::RateLimit;
use rusqlite::{Connection, TransactionBehavior};

use super::chain;
use super::gaps::{Gap, Gaps};
use super::log::Log;
use super::record::Record;
use super::verify::{Verdict, find_problem};
use crate::keys::Keys;

/// What a prune would take out. It is worked out from records that were verified as they were read.
pub struct Pruning {
    /// How many calls go.
    pub calls: i64,
    /// How many are old enough, and stay since they still run or count towards a rate limit.
    pub kept: usize,
    /// No call after this record goes.
    pub up_to: i64,
    gaps: Gaps,
    earlier_gaps: Option<String>,
}

impl Pruning {
    pub fn drops(&self, seq: i64) -> bool {
        self.gaps.contain(seq)
    }
}

impl Log {
    /// `limits` are by the names of their presets. It fails for a log that does not verify, which a prune would hide.
    pub fn plan_pruning(&self, keys: &Keys, before: Timestamp, limits: &[(String, RateLimit)]) -> Result<Pruning> {
        let planned = self.with(|open| {
            let log = open.connection.transaction()?;
            let up_to = last_record_before(&log, before)?;
            let kept = calls_to_keep(&log, up_to, limits)?;
            let mut gaps = Gaps::default();
            let mut open_gap: Option<Gap> = None;
            let (mut calls, mut last_kept) = (0, (0, Vec::new()));
            let mut visit = |record: &Record, previous: &[u8], hash: &[u8]| {
                let call = record.call.unwrap_or(record.seq);
                let goes = !record.is_control() && call <= up_to && !kept.contains(&call);
                // An earlier gap lies before it, or it begins one.
                if goes || record.seq > last_kept.0 + 1 {
                    let last_hash = if goes { hash } else { previous }.to_vec();
                    open_gap = Some(Gap { first: last_kept.0 + 1, hash_before: last_kept.1.clone(), last_hash });
                }
                if goes {
                    calls += i64::from(record.call.is_none());
                } else {
                    gaps.0.extend(open_gap.take().map(|gap| (record.seq, gap)));
                    last_kept = (record.seq, hash.to_vec());
                }
            };
            let problem = find_problem(&log, keys, &mut Verdict::default(), &mut visit)?;
            let end = chain::last(&log)?.seq + 1;
            gaps.0.extend(open_gap.map(|gap| (end, gap)));
            let pruning = Pruning { calls, kept: kept.len(), up_to, gaps, earlier_gaps: Gaps::read(&log)?.digest() };
            Ok(problem.map_or(Ok(pruning), Err))
        })?;
        match planned {
            Ok(pruning) => Ok(pruning),
            Err(problem) => bail!("the log does not verify, and pruning would hide that: {problem}"),
        }
    }

    /// `record` says what the owner agreed to.
    pub fn prune(&self, pruning: &Pruning, record: Record, keys: &Keys) -> Result<()> {
        let was_pruned = self.with(|open| {
            let transaction = open.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if Gaps::read(&transaction)?.digest() != pruning.earlier_gaps {
                return Ok(false);
            }
            // First, while the record that it follows is still there.
            chain::append(&transaction, Record { detail: pruning.gaps.digest(), ..record }, Some(keys))?;
            pruning.gaps.write(&transaction)?;
            transaction.commit()?;
            // This gives the space back, and leaves no old text in the file. A reader that is busy can prevent it.
            let _ = open.connection.execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
            Ok(true)
        })?;
        ensure!(was_pruned, "the log was pruned meanwhile. Run the command again");
        Ok(())
    }
}

/// Only a start of the log goes, even if the clock was once set back.
fn last_record_before(log: &Connection, before: Timestamp) -> Result<i64> {
    let sql = "SELECT coalesce((SELECT seq - 1 FROM records WHERE created_at >= ? ORDER BY seq LIMIT 1),
                               (SELECT max(seq) FROM records), 0)";
    Ok(log.query_row(sql, [format!("{before:.3}")], |row| row.get(0))?)
}

fn calls_to_keep(log: &Connection, up_to: i64, limits: &[(String, RateLimit)]) -> Result<HashSet<i64>> {
    let mut running = log.prepare(
        "SELECT seq FROM records c WHERE seq <= ? AND outcome_kind IS NULL
         AND NOT EXISTS (SELECT 1 FROM records o WHERE o.call = c.seq)",
    )?;
    let mut kept: HashSet<i64> = running.query_map([up_to], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut counted = log.prepare(
        "SELECT seq FROM records WHERE preset = ? AND outcome_kind IS NULL AND seq <= ? AND created_at >= ?",
    )?;
    for (preset, limit) in limits {
        let since = Timestamp::now() - SignedDuration::from_secs(limit.seconds.into());
        for seq in counted.query_map((preset, up_to, format!("{since:.3}")), |row| row.get(0))? {
            kept.insert(seq?);
        }
    }
    Ok(kept)
}
