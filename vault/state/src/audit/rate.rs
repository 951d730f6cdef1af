//! Rate limits. The log is what all servers share, so it is the counter: only calls that started count.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use policy::RateLimit;
use rusqlite::{Connection, OptionalExtension};

pub(super) fn refusal(log: &Connection, preset: &str, limit: Option<RateLimit>) -> Result<Option<String>> {
    let Some(limit) = limit else { return Ok(None) };
    let mut query = log.prepare_cached(
        "SELECT seq, created_at FROM records WHERE preset = ? AND outcome_kind IS NULL AND decision <> 'pending'
         ORDER BY seq DESC LIMIT 1 OFFSET ?",
    )?;
    // Of the newest calls that together would use up the limit, this is the oldest.
    let oldest: Option<(i64, String)> =
        query.query_row((preset, limit.calls - 1), |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
    let Some((seq, started_at)) = oldest else { return Ok(None) };
    let now = Timestamp::now();
    let mut started_at: Timestamp = started_at.parse()?;
    if started_at > now {
        // The clock was set back. The call came before every later record, so the earliest of their times is used.
        let earliest: String =
            log.query_row("SELECT min(created_at) FROM records WHERE seq >= ?", [seq], |row| row.get(0))?;
        started_at = now.min(earliest.parse()?);
    }
    let wait = SignedDuration::from_secs(limit.seconds.into()) - now.duration_since(started_at);
    let refusal = format!("rate limit: preset `{preset}` allows {limit}. Retry in {} seconds", wait.as_secs() + 1);
    Ok(wait.is_positive().then_some(refusal))
}
