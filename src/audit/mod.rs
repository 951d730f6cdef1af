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
