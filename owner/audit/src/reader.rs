//! Queries on the log.

use std::collections::HashMap;
use std::time::Duration;

use admin::Home;
use admin::audit_log::Decision;
use anyhow::{Context, Result};
use jiff::Timestamp;
use policy::call_place::Place;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension};

use super::event::Event;
use super::filter::Filter;

/// How many rows are read in one transaction.
const PAGE_ROWS: u32 = 500;

pub struct Reader(Connection);

/// What the web page counts and selects a row by. A name that the row lacks is empty.
pub struct RowOutline {
    pub id: i64,
    pub created_at: String,
    pub preset: String,
    pub session: String,
    pub run: String,
    pub decision: Option<Decision>,
    pub writes: bool,
    pub failed: bool,
    pub is_running: bool,
}

/// Identifies the log up to one record. It changes when the log is pruned or replaced, and not when it grows.
#[derive(Default, PartialEq)]
pub struct Checkpoint {
    hash: Option<Vec<u8>>,
    pruned_records: f64,
}

impl Reader {
    pub fn open(home: &Home) -> Result<Self> {
        // A log that cannot be written to may still be readable, so this failure counts only if opening fails too.
        let settled = admin::settle_log(home);
        Self::open_as_it_is(home).map_err(|error| settled.err().unwrap_or(error))
    }

    /// Unlike [`Self::open`], this neither creates the log nor appends to it.
    pub fn open_as_it_is(home: &Home) -> Result<Self> {
        let connection = Connection::open_with_flags(admin::audit_log::path(home), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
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
            admin::audit_log::EVENTS,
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
        let only_this_row =
            Filter { from: Some(id), before: Some(id.saturating_add(1)), with_maintenance: true, ..Filter::default() };
        Ok(self.list(&only_this_row)?.pop())
    }

    /// Where the row's call went. `None` if the log does not say.
    pub fn place_of(&self, event: &Event) -> Result<Option<Place>> {
        let mut query = self.0.prepare_cached("SELECT detail FROM records WHERE seq = ?")?;
        let detail: Option<String> = query.query_row([event.id], |row| row.get(0)).optional()?.flatten();
        Ok(admin::audit_log::place_of(&event.action, &event.summary, detail.as_deref()))
    }

    /// The number of the record that ended this row. Rows end in another order than they start in.
    pub(crate) fn end_of(&self, id: i64) -> Result<i64> {
        Ok(self.0.query_row("SELECT coalesce(max(seq), ?1) FROM records WHERE call = ?1", [id], |row| row.get(0))?)
    }

    pub(crate) fn was_pruned(&self, record: i64) -> Result<bool> {
        let is_there = self.0.prepare("SELECT 1 FROM records WHERE seq = ?")?.exists([record])?;
        Ok(!is_there && self.has_gap_after(record - 1)?)
    }

    /// Whether any record after `record` was pruned.
    pub(crate) fn has_gap_after(&self, record: i64) -> Result<bool> {
        Ok(self.0.prepare("SELECT 1 FROM gaps WHERE next > ? + 1")?.exists([record])?)
    }

    /// The rows that ended after one record and up to another, in the order of their ending.
    pub(crate) fn ended_between(&self, after: i64, up_to: i64, filter: &Filter) -> Result<Vec<Event>> {
        let mut conditions = filter.conditions();
        let sql = format!(
            "SELECT events.* FROM (SELECT seq AS ending, coalesce(call, seq) AS ended FROM records \
                                   WHERE seq > ?{} AND seq <= ?{} AND outcome_kind IS NOT NULL) \
             CROSS JOIN ({}) AS events ON id = ended WHERE {} ORDER BY ending",
            conditions.values.len() + 1,
            conditions.values.len() + 2,
            admin::audit_log::EVENTS,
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

    /// The number of the first record after `record`.
    pub fn record_after(&self, record: i64) -> Result<Option<i64>> {
        Ok(self.0.query_row("SELECT min(seq) FROM records WHERE seq > ?", [record], |row| row.get(0))?)
    }

    pub fn checkpoint(&self, record: i64) -> Result<Checkpoint> {
        let hash = self.0.query_row("SELECT hash FROM records WHERE seq = ?", [record], |row| row.get(0)).optional()?;
        let pruned_records = self.0.query_row("SELECT total(next - first) FROM gaps", [], |row| row.get(0))?;
        Ok(Checkpoint { hash, pruned_records })
    }

    /// The rows that started or ended after one record and up to another, oldest first. The store's maintenance is left out.
    /// `None` if that part of the file is damaged.
    pub fn outlines_between(&self, after: i64, up_to: i64) -> Result<Option<Vec<RowOutline>>> {
        match self.read_outlines(after, up_to) {
            Ok(outlines) => Ok(Some(outlines)),
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn read_outlines(&self, after: i64, up_to: i64) -> rusqlite::Result<Vec<RowOutline>> {
        let sql = format!(
            "SELECT id, created_at, preset, session, run, decision, writes, failed, \
                    outcome_kind IS NULL AND decision <> 'pending' FROM ({}) \
             WHERE id IN (SELECT coalesce(call, seq) FROM records WHERE seq > ? AND seq <= ?) AND {} ORDER BY id",
            admin::audit_log::EVENTS,
            Filter::default().conditions().sql
        );
        let mut query = self.0.prepare_cached(&sql)?;
        let outlines = query.query_map((after, up_to), |row| {
            let text = |column| row.get::<_, Option<String>>(column).map(Option::unwrap_or_default);
            Ok(RowOutline {
                id: row.get(0)?,
                created_at: text(1)?,
                preset: text(2)?,
                session: text(3)?,
                run: text(4)?,
                decision: Decision::from_word(&text(5)?),
                writes: row.get(6)?,
                failed: row.get::<_, Option<bool>>(7)?.unwrap_or_default(),
                is_running: row.get(8)?,
            })
        })?;
        outlines.collect()
    }

    /// When each preset was last revoked. Unlike a seal, the time can be read while the store is closed.
    pub fn revocations(&self) -> Result<HashMap<String, Timestamp>> {
        let sql = "SELECT preset, created_at FROM records WHERE kind = 'control' AND action = ? ORDER BY seq";
        let mut query = self.0.prepare(sql)?;
        let mut rows = query.query([admin::audit_log::Control::Revoke.word()])?;
        let mut revocations = HashMap::new();
        while let Some(row) = rows.next()? {
            revocations.insert(row.get(0)?, row.get_ref(1)?.as_str()?.parse()?);
        }
        Ok(revocations)
    }
}
