//! One record. Its hash covers its JSON, so the order and names of the fields are part of the format.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Approved,
    Denied,
    Auto,
    Timeout,
    Windowed,
    Refused,
    Failed,
    Pending,
    Cancelled,
}

impl Decision {
    pub const WORDS: [&str; 9] =
        ["approved", "denied", "auto", "timeout", "windowed", "refused", "failed", "pending", "cancelled"];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize]
    }
}

pub(super) const CONTROL: &str = "control";
/// The actions that take a preset away from running servers.
pub(super) const WITHDRAWALS: [&str; 3] = ["revoke", "deny_preset", "remove_preset"];

#[derive(Clone, Default, Serialize)]
pub(crate) struct Record {
    pub seq: i64,
    pub created_at: String,
    pub kind: String,
    pub call: Option<i64>,
    pub preset: Option<String>,
    pub action: Option<String>,
    pub summary: Option<String>,
    pub decision: Option<String>,
    pub outcome_kind: Option<String>,
    pub outcome_data: Option<String>,
    pub client: Option<String>,
    pub session: Option<String>,
    pub via_event: Option<i64>,
    pub uid: Option<u32>,
    pub detail: Option<String>,
}

impl Record {
    pub fn call(action: &str, preset: &str, summary: &str) -> Self {
        let (action, preset, summary) = (Some(action.to_owned()), Some(preset.to_owned()), Some(summary.to_owned()));
        Self { kind: "call".to_owned(), action, preset, summary, ..Self::default() }
    }

    /// Something that a command did, and that running servers must notice.
    pub fn control(action: &str, preset: &str, summary: &str) -> Self {
        Self { kind: CONTROL.to_owned(), ..Self::call(action, preset, summary) }.ended(Ok(200))
    }

    pub fn lock(reason: &str) -> Self {
        Self::control(
            "lock",
            "*",
            &protocol::text::clip(
                Some(reason.trim()).filter(|reason| !reason.is_empty()).unwrap_or("no reason given"),
                500,
            ),
        )
    }

    pub fn outcome(call: i64, session: &str, outcome: Result<i64, String>) -> Self {
        Self { kind: "outcome".to_owned(), call: Some(call), session: Some(session.to_owned()), ..Self::default() }
            .ended(outcome)
    }

    pub fn decided(self, decision: Decision) -> Self {
        Self { decision: Some(decision.word().to_owned()), ..self }
    }

    pub fn ended(self, outcome: Result<i64, String>) -> Self {
        let (kind, data) = outcome.map_or_else(|message| ("err", message), |status| ("ok", status.to_string()));
        Self { outcome_kind: Some(kind.to_owned()), outcome_data: Some(data), ..self }
    }

    pub(super) fn is_control(&self, actions: &[&str]) -> bool {
        self.kind == CONTROL && self.action.as_deref().is_some_and(|action| actions.contains(&action))
    }

    pub(super) fn starts_a_head(&self) -> bool {
        self.is_control(&["init", "unlock"])
    }

    /// The seal that this record speaks of: its nonce, which is empty if the seal was destroyed, and its name.
    pub(super) fn seal(&self) -> Option<(&str, &str)> {
        self.detail.as_deref()?.split_once(' ')
    }

    /// Anyone who can write the file can add a record with no MAC. So one may only narrow, or tell of a failure.
    pub(super) fn may_lack_a_mac(&self) -> bool {
        if self.kind == CONTROL {
            let narrows = self.is_control(&["lock", "tighten_preset", "store_close"]) || self.is_control(&WITHDRAWALS);
            return narrows && self.seal().is_none_or(|(nonce, _)| nonce.is_empty());
        }
        let ran = [Decision::Auto, Decision::Approved, Decision::Windowed].map(Decision::word);
        self.outcome_kind.as_deref() == Some("err") && !self.decision.as_deref().is_some_and(|word| ran.contains(&word))
    }

    pub(super) fn hash(&self, previous: &[u8]) -> serde_json::Result<[u8; 32]> {
        Ok(crate::digest(&[previous, &serde_json::to_vec(self)?]))
    }

    pub(super) fn insert(
        &self,
        log: &rusqlite::Connection,
        hash: &[u8],
        mac: Option<&[u8]>,
    ) -> rusqlite::Result<usize> {
        let Self { seq, created_at, kind, call, preset, action, summary, decision, .. } = self;
        let Self { outcome_kind, outcome_data, client, session, via_event, uid, detail, .. } = self;
        #[rustfmt::skip]
        let values = rusqlite::params![
            seq, created_at, kind, call, preset, action, summary, decision,
            outcome_kind, outcome_data, client, session, via_event, uid, detail, hash, mac,
        ];
        log.prepare_cached("INSERT INTO records VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)")?.execute(values)
    }

    pub(super) fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            seq: row.get(0)?,
            created_at: row.get(1)?,
            kind: row.get(2)?,
            call: row.get(3)?,
            preset: row.get(4)?,
            action: row.get(5)?,
            summary: row.get(6)?,
            decision: row.get(7)?,
            outcome_kind: row.get(8)?,
            outcome_data: row.get(9)?,
            client: row.get(10)?,
            session: row.get(11)?,
            via_event: row.get(12)?,
            uid: row.get(13)?,
            detail: row.get(14)?,
        })
    }
}
