//! Noticing that the clock was set back, which must not revive a preset that has expired.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension};

use super::record::Record;
use super::words::Control;

/// A time server corrects the clock by less than this all the time.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// The record to append, if the newest one is dated in the future.
pub(super) fn record_if_set_back(log: &Connection) -> Result<Option<Record>> {
    let mut query = log.prepare_cached("SELECT created_at FROM records ORDER BY seq DESC LIMIT 1")?;
    let newest: Option<String> = query.query_row([], |row| row.get(0)).optional()?;
    let reached = newest.and_then(|time| time.parse::<Timestamp>().ok());
    let reached = reached.filter(|reached| reached.duration_since(Timestamp::now()) > TOLERANCE);
    Ok(reached.map(|reached| Record::control(Control::ClockSetBack, "mcp-warden", &format!("from {reached}"))))
}

/// For such a record, how far the clock had come.
pub(super) fn time_reached(record: &Record) -> Option<Timestamp> {
    let summary = record.summary.as_deref().filter(|_| record.is_one_of(&[Control::ClockSetBack]))?;
    summary.strip_prefix("from ")?.parse().ok()
}
