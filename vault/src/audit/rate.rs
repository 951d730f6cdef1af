//! Rate limits. The log is what all servers share, so it is the counter: only calls that started count.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use protocol::config::RateLimit;
use rusqlite::{Connection, OptionalExtension};

pub(super) fn refusal(log: &Connection, preset: &str, limit: Option<RateLimit>) -> Result<Option<String>> {
    let Some(limit) = limit else { return Ok(None) };
    let mut query = log.prepare_cached(
        "SELECT created_at FROM records WHERE preset = ? AND outcome_kind IS NULL ORDER BY seq DESC LIMIT 1 OFFSET ?",
    )?;
    let Some(oldest) = query.query_row((preset, limit.calls - 1), |row| row.get::<_, String>(0)).optional()? else {
        return Ok(None);
    };
    let period = SignedDuration::from_secs(limit.seconds.into());
    let wait = period - Timestamp::now().duration_since(oldest.parse()?);
    // A wait longer than the period means that the clock was set back.
    let is_full = wait.is_positive() && wait <= period;
    Ok(is_full
        .then(|| format!("rate limit: preset `{preset}` allows {limit}. Retry in {} seconds", wait.as_secs() + 1)))
}
