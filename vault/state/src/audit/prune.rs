//! Taking old calls out of the log. Control records always stay, since seals, revocations and the lock rest on them.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use policy::RateLimit;
use rusqlite::{Connection, TransactionBehavior};

use super::chain::{self, Position};
use super::gaps::{Gap, Gaps};
use super::log::Log;
use super::record::Record;
use super::verify::{Verdict, find_problem};
use crate::keys::Keys;

/// What a prune would take out. This is worked out from records that were verified as they were read.
pub struct Pruning {
    /// How many calls are pruned.
    pub calls: i64,
    /// How many calls are old enough, and stay since they still run or count towards a rate limit.
    pub kept: usize,
    /// No call after this record is pruned.
    pub up_to: i64,
    gaps: Gaps,
    /// The digest of the gaps that the log had when this was worked out.
    earlier_gaps: Option<String>,
}

impl Pruning {
    pub fn drops(&self, seq: i64) -> bool {
        self.gaps.contain(seq)
    }
}

/// Works out the gaps that a prune leaves, from each record in turn.
#[derive(Default)]
struct GapPlan {
    gaps: Gaps,
    /// The gap that has begun after `last_kept`.
    open_gap: Option<Gap>,
    last_kept: Position,
    pruned_calls: i64,
}

impl GapPlan {
    fn prune(&mut self, record: &Record, hash: &[u8]) {
        self.extend_gap(hash);
        // A call's outcome is a record too, and is not counted.
        if record.call.is_none() {
            self.pruned_calls += 1;
        }
    }

    fn keep(&mut self, record: &Record, previous_hash: &[u8], hash: &[u8]) {
        // The records just before this record may be missing since an earlier prune.
        if record.seq > self.last_kept.seq + 1 {
            self.extend_gap(previous_hash);
        }
        self.close_gap(record.seq);
        self.last_kept = Position { seq: record.seq, hash: hash.to_vec() };
    }

    fn extend_gap(&mut self, last_hash: &[u8]) {
        let Position { seq, hash } = &self.last_kept;
        self.open_gap = Some(Gap { first: seq + 1, hash_before: hash.clone(), last_hash: last_hash.to_vec() });
    }

    /// `next` is the number of the record after the gap.
    fn close_gap(&mut self, next: i64) {
        if let Some(gap) = self.open_gap.take() {
            self.gaps.0.insert(next, gap);
        }
    }
}

impl Log {
    /// `limits` has each preset's name and rate limit. This fails for a log that does not verify, since a prune would
    /// hide the fault.
    pub fn plan_pruning(&self, keys: &Keys, before: Timestamp, limits: &[(String, RateLimit)]) -> Result<Pruning> {
        let planned = self.with(|open| {
            let log = open.connection.transaction()?;
            let up_to = last_record_before(&log, before)?;
            let kept = calls_to_keep(&log, up_to, limits)?;
            let mut plan = GapPlan::default();
            let mut visit = |record: &Record, previous_hash: &[u8], hash: &[u8]| {
                let call = record.call.unwrap_or(record.seq);
                if !record.is_control() && call <= up_to && !kept.contains(&call) {
                    plan.prune(record, hash);
                } else {
                    plan.keep(record, previous_hash, hash);
                }
            };
            if let Some(problem) = find_problem(&log, keys, &mut Verdict::default(), &mut visit)? {
                return Ok(Err(problem));
            }
            plan.close_gap(chain::last(&log)?.seq + 1);
            let earlier_gaps = Gaps::read(&log)?.digest();
            Ok(Ok(Pruning { calls: plan.pruned_calls, kept: kept.len(), up_to, gaps: plan.gaps, earlier_gaps }))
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
            // The record is appended first, while the record that it follows is still there.
            chain::append(&transaction, Record { detail: pruning.gaps.digest(), ..record }, Some(keys))?;
            pruning.gaps.write(&transaction)?;
            transaction.commit()?;
            // This gives the space back, and leaves no old text in the file. A busy reader can prevent both.
            let _ = open.connection.execute_batch("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
            Ok(true)
        })?;
        ensure!(was_pruned, "the log was pruned meanwhile. Run the command again");
        Ok(())
    }
}

/// The record just before the first that is dated `before` or later. So only the start of the log is pruned, even if
/// the clock was once set back.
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
