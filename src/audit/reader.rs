//! Queries on the log.

use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags};
use state::home::Home;

use super::event::Event;
use super::filter::Filter;

/// How many rows are read in one transaction.
const PAGE_ROWS: u32 = 500;
/// The length of `2030-01-01T00`.
const HOUR_LENGTH: usize = 13;

pub struct Reader(Connection);

/// How many calls got one decision in one hour.
pub struct HourCount {
    /// As `2030-01-01T00`.
    pub hour: String,
    pub decision: String,
    pub calls: i64,
}

impl Reader {
    pub fn open(home: &Home) -> Result<Self> {
        // A log that cannot be written to may still be readable, so this failure counts only if opening fails too.
        let settled = admin::settle_log(home);
        let connection = match Connection::open_with_flags(state::audit::path(home), OpenFlags::SQLITE_OPEN_READ_ONLY) {
            Ok(connection) => connection,
            Err(error) => return Err(settled.err().unwrap_or(error.into())),
        };
        connection.busy_timeout(Duration::from_secs(10))?;
        Ok(Self(connection))
    }

    /// Visits the rows in the filter's order, however many there are.
    ///
    /// `visit` may block for hours on a pager, and SQLite cannot empty its write-ahead log while a read is open.
    /// So rows are read a page at a time, and `visit` runs only between reads.
    pub fn each(&self, filter: &Filter, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let mut rest = filter.clone();
        loop {
            let mut page = Vec::new();
            let outcome = self.read_page(&rest, &mut page);
            let is_last_page = page.len() < PAGE_ROWS as usize;
            // The rows that come before a damaged one are still shown.
            for event in page {
                rest.continue_after(event.id);
                visit(event)?;
            }
            outcome.context("cannot read the audit log")?;
            if is_last_page {
                return Ok(());
            }
        }
    }

    fn read_page(&self, filter: &Filter, page: &mut Vec<Event>) -> rusqlite::Result<()> {
        let conditions = filter.conditions();
        let order = if filter.is_oldest_first() { "ASC" } else { "DESC" };
        let limit = filter.limit.unwrap_or(PAGE_ROWS).min(PAGE_ROWS);
        let sql = format!(
            "SELECT * FROM ({}) WHERE {} ORDER BY id {order} LIMIT {limit}",
            state::audit::EVENTS,
            conditions.sql
        );
        let mut query = self.0.prepare(&sql)?;
        for event in query.query_map(rusqlite::params_from_iter(&conditions.values), Event::from_row)? {
            page.push(event?);
        }
        Ok(())
    }

    pub fn list(&self, filter: &Filter) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.each(filter, |event| {
            events.push(event);
            Ok(())
        })?;
        Ok(events)
    }

    pub fn get(&self, id: i64) -> Result<Option<Event>> {
        let only_it =
            Filter { from: Some(id), before: Some(id.saturating_add(1)), with_upkeep: true, ..Filter::default() };
        Ok(self.list(&only_it)?.pop())
    }

    /// The number of the record that ended this row. Rows end in another order than they start in.
    pub fn end_of(&self, id: i64) -> Result<i64> {
        Ok(self.0.query_row("SELECT coalesce(max(seq), ?1) FROM records WHERE call = ?1", [id], |row| row.get(0))?)
    }

    /// Whether records after this one were pruned.
    pub fn has_gap_after(&self, record: i64) -> Result<bool> {
        Ok(self.0.prepare("SELECT 1 FROM gaps WHERE next > ? + 1")?.exists([record])?)
    }

    /// The rows that ended after one record and up to another, in the order of their ending.
    pub fn ended_between(&self, after: i64, up_to: i64, filter: &Filter) -> Result<Vec<Event>> {
        let mut conditions = filter.conditions();
        let sql = format!(
            "SELECT events.* FROM (SELECT seq AS ending, coalesce(call, seq) AS ended FROM records \
                                   WHERE seq > ?{} AND seq <= ?{} AND outcome_kind IS NOT NULL) \
             CROSS JOIN ({}) AS events ON id = ended WHERE {} ORDER BY ending",
            conditions.values.len() + 1,
            conditions.values.len() + 2,
            state::audit::EVENTS,
            conditions.sql
        );
        conditions.values.extend([after.into(), up_to.into()]);
        let mut query = self.0.prepare_cached(&sql)?;
        let events = query.query_map(rusqlite::params_from_iter(&conditions.values), Event::from_row)?;
        events.collect::<Result<_, _>>().context("cannot read the audit log")
    }

    /// The number of the last record.
    pub fn newest(&self) -> Result<i64> {
        Ok(self.0.query_row("SELECT coalesce(max(seq), 0) FROM records", [], |row| row.get(0))?)
    }

    /// Agents' calls after one record and up to another.
    pub fn count_by_hour(&self, after: i64, up_to: i64) -> Result<Vec<HourCount>> {
        // Counted here, since GROUP BY would sort them all first.
        let mut query = self.0.prepare(
            "SELECT created_at, decision FROM records \
             WHERE seq > ? AND seq <= ? AND decision IS NOT NULL AND session IS NOT NULL",
        )?;
        let mut rows = query.query((after, up_to))?;
        let mut counts: Vec<HourCount> = Vec::new();
        while let Some(row) = rows.next()? {
            let hour = row.get_ref(0)?.as_str()?.get(..HOUR_LENGTH).unwrap_or_default();
            let decision = row.get_ref(1)?.as_str()?;
            let mut of_this_hour = counts.iter_mut().rev().take_while(|count| count.hour == hour);
            match of_this_hour.find(|count| count.decision == decision) {
                Some(count) => count.calls += 1,
                None => counts.push(HourCount { hour: hour.to_owned(), decision: decision.to_owned(), calls: 1 }),
            }
        }
        Ok(counts)
    }
}
