//! One row of the log as people read it: a call together with its outcome.

use serde::Serialize;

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

impl Event {
    /// From a row of [`state::audit::EVENTS`].
    pub(super) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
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

    /// When it happened, to the second, as `2030-01-01 00:00:00`.
    pub fn time(&self) -> String {
        self.created_at.get(..19).unwrap_or_default().replace('T', " ")
    }
}
