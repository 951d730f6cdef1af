//! Reading the audit log. That needs no key.

pub mod table;

use anyhow::{Context, Result};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use vault::home::Home;

/// The store's own upkeep, which is on record but is not what agents did.
const UPKEEP: &str = "'init', 'secret_add', 'secret_remove', 'store_open', 'store_close'";

#[derive(Debug, Serialize)]
pub struct Event {
    pub id: i64,
    pub created_at: String,
    pub preset: String,
    pub action: String,
    pub summary: String,
    pub decision: Option<String>,
    pub outcome_kind: Option<String>,
    pub outcome_data: Option<String>,
    pub client: Option<String>,
    pub session: Option<String>,
    pub via_event: Option<i64>,
    pub uid: Option<u32>,
}

#[derive(Debug, Default, Clone)]
pub struct Filter {
    pub since: Option<jiff::Timestamp>,
    pub decisions: Vec<String>,
    pub preset: Option<String>,
    pub session: Option<String>,
    /// An approval, and the calls inside the window that it opened. They come oldest first.
    pub window: Option<i64>,
    /// Text in the summary, the outcome, the preset or the client.
    pub search: Option<String>,
    /// Only rows older than this one.
    pub before: Option<i64>,
    /// Only this row and newer ones.
    pub from: Option<i64>,
    pub with_upkeep: bool,
    pub limit: Option<u32>,
}

pub struct Reader(Connection);

impl Reader {
    pub fn open(home: &Home) -> Result<Self> {
        let settled = vault::admin::settle_log(home);
        // A log that cannot be written to may still be readable.
        let connection = Connection::open_with_flags(vault::audit::path(home), OpenFlags::SQLITE_OPEN_READ_ONLY);
        let connection = connection.map_err(|error| settled.err().unwrap_or(error.into()))?;
        connection.busy_timeout(std::time::Duration::from_secs(10))?;
        Ok(Self(connection))
    }

    /// Newest first. Rows are streamed, so their number does not matter.
    pub fn each(&self, filter: &Filter, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let (conditions, values) = filter.sql();
        let order = if filter.window.is_some() { "ASC" } else { "DESC" };
        let limit = filter.limit.map_or(-1, i64::from);
        let sql =
            format!("SELECT * FROM ({}) WHERE {conditions} ORDER BY id {order} LIMIT {limit}", vault::audit::EVENTS);
        let mut read = || {
            let mut query = self.0.prepare(&sql)?;
            query.query_map(rusqlite::params_from_iter(&values), event)?.try_for_each(|event| visit(event?))
        };
        read().context("cannot read the audit log")
    }

    pub fn newest(&self) -> Result<i64> {
        Ok(self.0.query_row("SELECT coalesce(max(seq), 0) FROM records", [], |row| row.get(0))?)
    }

    /// Agents' calls after one record and up to another, as (hour, decision, count).
    pub fn count_by_hour(&self, after: i64, up_to: i64) -> Result<Vec<(String, String, i64)>> {
        let mut counts: Vec<(String, String, i64)> = Vec::new();
        // Counted here, since GROUP BY would sort them all first.
        let mut query = self.0.prepare("SELECT created_at, decision FROM records WHERE seq > ? AND seq <= ? AND decision IS NOT NULL AND session IS NOT NULL")?;
        let mut rows = query.query((after, up_to))?;
        while let Some(row) = rows.next()? {
            let (hour, decision) = (row.get_ref(0)?.as_str()?.get(..13).unwrap_or_default(), row.get_ref(1)?.as_str()?);
            match counts.iter_mut().rev().take_while(|count| count.0 == hour).find(|count| count.1 == decision) {
                Some(count) => count.2 += 1,
                None => counts.push((hour.to_owned(), decision.to_owned(), 1)),
            }
        }
        Ok(counts)
    }

    pub fn list(&self, filter: &Filter) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.each(filter, |event| {
            events.push(event);
            Ok(())
        })?;
        Ok(events)
    }
}

impl Filter {
    fn sql(&self) -> (String, Vec<Value>) {
        let (mut conditions, mut values) = (vec!["1".to_owned()], Vec::new());
        let mut require = |condition: &str, value: Option<Value>| {
            if let Some(value) = value {
                values.push(value);
                conditions.push(condition.replace('?', &format!("?{}", values.len())));
            }
        };
        let decisions = (!self.decisions.is_empty()).then(|| serde_json::json!(self.decisions).to_string().into());
        require("decision IN (SELECT value FROM json_each(?))", decisions);
        require("created_at >= ?", self.since.map(|since| format!("{since:.3}").into()));
        require("preset = ?", self.preset.clone().map(Value::from));
        require("session = ?", self.session.clone().map(Value::from));
        require("id >= ? AND (id = ? OR via_event = ?)", self.window.map(Value::from));
        require("id < ?", self.before.map(Value::from));
        require("id >= ?", self.from.map(Value::from));
        let like =
            |text: &String| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")).into();
        let anywhere = ["summary", "preset", "client", "outcome_data"]
            .map(|column| format!("{column} LIKE ? ESCAPE '!'"))
            .join(" OR ");
        require(&format!("({anywhere})"), self.search.as_ref().map(like));
        if !self.with_upkeep {
            // An agent can name a tool anything, but its calls always have a session.
            conditions.push(format!("(session IS NOT NULL OR action NOT IN ({UPKEEP}))"));
        }
        (conditions.join(" AND "), values)
    }
}

fn event(row: &rusqlite::Row<'_>) -> rusqlite::Result<Event> {
    Ok(Event {
        id: row.get(0)?,
        created_at: row.get(1)?,
        preset: row.get(2)?,
        action: row.get(3)?,
        summary: row.get(4)?,
        decision: row.get(5)?,
        outcome_kind: row.get(6)?,
        outcome_data: row.get(7)?,
        client: row.get(8)?,
        session: row.get(9)?,
        via_event: row.get(10)?,
        uid: row.get(11)?,
    })
}
