//! Noticing that the clock was set back, which must not revive a preset that has expired.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension};

use super::record::Record;

/// A time server corrects the clock by less than this all the time.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// The record to append, if the newest one is dated in the future.
pub(super) fn record_if_set_back(log: &Connection) -> Result<Option<Record>> {
    let mut query = log.prepare_cached("SELECT created_at FROM records ORDER BY seq DESC LIMIT 1")?;
    let newest: Option<String> = query.query_row([], |row| row.get(0)).optional()?;
    let reached = newest.and_then(|time| time.parse::<Timestamp>().ok());
    let reached = reached.filter(|reached| reached.duration_since(Timestamp::now()) > TOLERANCE);
    Ok(reached.map(Record::clock_set_back))
}
