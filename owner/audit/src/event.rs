//! One row of the log as people read it: a call together with its outcome.

use admin::audit_log::Decision;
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
    pub method: Option<String>,
    pub host: Option<String>,
    pub path: Option<String>,
    pub status: Option<i64>,
    pub bytes_sent: Option<i64>,
    pub bytes_received: Option<i64>,
    pub program: Option<String>,
    pub run: Option<String>,
    /// Whether the call could change something, whether or not it ran.
    pub writes: bool,
    pub failed: bool,
    pub ended_at: Option<String>,
    pub approved_on: Option<String>,
    /// The manual and the exports call this field `cure`.
    #[serde(rename = "cure")]
    pub fix: Option<String>,
    pub sent: Option<String>,
}

impl Event {
    /// Reads a row of the query [`admin::audit_log::EVENTS`].
    pub(crate) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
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
            method: row.get(12)?,
            host: row.get(13)?,
            path: row.get(14)?,
            status: row.get(15)?,
            bytes_sent: row.get(16)?,
            bytes_received: row.get(17)?,
            program: row.get(18)?,
            run: row.get(19)?,
            writes: row.get(20)?,
            failed: row.get(21)?,
            ended_at: row.get(22)?,
            approved_on: row.get(23)?,
            fix: row.get(24)?,
            sent: row.get(25)?,
        })
    }

    /// `None` for most of the owner's commands, and for a word that this release does not know.
    pub fn known_decision(&self) -> Option<Decision> {
        self.decision.as_deref().and_then(Decision::from_word)
    }

    /// Whether the row tells of a run's sandbox, and not of a call with a preset.
    pub fn is_of_sandbox(&self) -> bool {
        self.preset == protocol::sandbox_call::SUBJECT
    }

    /// Whether the call was let through.
    pub fn ran(&self) -> bool {
        self.known_decision().is_some_and(Decision::ran)
    }

    /// Why the call was refused or went wrong.
    pub fn reason(&self) -> Option<&str> {
        self.outcome_data.as_deref().filter(|_| self.outcome_kind.as_deref() != Some("ok"))
    }

    /// When the row began, to the second, as `2030-01-01 00:00:00`.
    pub fn time(&self) -> String {
        self.created_at.get(..19).unwrap_or_default().replace('T', " ")
    }
}
