//! One record. Its hash covers its JSON, so the order and names of the fields are part of the format.

use jiff::Timestamp;
use serde::Serialize;

use super::earlier_rows;
use super::words::{Control, Decision, Outcome};
use crate::crypto;

const CONTROL: &str = "control";
const LONGEST_REASON: usize = 500;
const SECRET_PREFIX: &str = "__secret__/";

/// What a record about this secret has in place of a preset's name.
pub fn secret_subject(name: &str) -> String {
    format!("{SECRET_PREFIX}{name}")
}

/// What a control record does to a seal.
pub struct SealChange {
    pub name: String,
    pub(crate) effect: SealEffect,
}

pub(crate) enum SealEffect {
    /// The seal with this nonce is in force from now on.
    Seal(String),
    /// The seal is destroyed, and the version with this digest is published with no seal.
    Unsealed(String),
    Destroy,
}

impl AsRef<SealChange> for SealChange {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl SealChange {
    pub(crate) fn destroying(name: &str) -> Self {
        Self { name: name.to_owned(), effect: SealEffect::Destroy }
    }

    /// The first word of the record's `detail`.
    pub(crate) fn id(&self) -> String {
        match &self.effect {
            SealEffect::Seal(nonce) => nonce.clone(),
            SealEffect::Unsealed(digest) => format!("={digest}"),
            SealEffect::Destroy => String::new(),
        }
    }

    pub(super) fn nonce(&self) -> Option<&str> {
        match &self.effect {
            SealEffect::Seal(nonce) => Some(nonce),
            SealEffect::Unsealed(_) | SealEffect::Destroy => None,
        }
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Record {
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
        Self {
            kind: "call".to_owned(),
            action: Some(action.to_owned()),
            preset: Some(preset.to_owned()),
            summary: Some(summary.to_owned()),
            ..Self::default()
        }
    }

    pub fn control(action: Control, preset: &str, summary: &str) -> Self {
        Self { kind: CONTROL.to_owned(), ..Self::call(action.word(), preset, summary) }.ended(Outcome::Done(200))
    }

    pub(crate) fn lock(reason: &str) -> Self {
        let reason = if reason.trim().is_empty() { "no reason given" } else { reason.trim() };
        Self::control(Control::Lock, "*", &protocol::text::clip(reason, LONGEST_REASON))
    }

    /// `reached` is how far the clock had come. It is the record's whole `detail`.
    pub(super) fn clock_set_back(reached: Timestamp) -> Self {
        let record = Self::control(Control::ClockSetBack, "mcp-warden", &format!("from {reached}"));
        Self { detail: Some(reached.to_string()), ..record }
    }

    pub fn outcome(call: i64, session: &str, outcome: Outcome) -> Self {
        let record = Self { kind: "outcome".to_owned(), call: Some(call), ..Self::default() };
        Self { session: Some(session.to_owned()), ..record }.ended(outcome)
    }

    pub fn decided(self, decision: Decision) -> Self {
        Self { decision: Some(decision.word().to_owned()), ..self }
    }

    pub fn ended(self, outcome: Outcome) -> Self {
        let (kind, data) = match outcome {
            Outcome::Done(status) => ("ok", status.to_string()),
            Outcome::Failed(reason) => ("err", reason),
        };
        Self { outcome_kind: Some(kind.to_owned()), outcome_data: Some(data), ..self }
    }

    pub(crate) fn outcome_in_words(&self) -> String {
        let data = protocol::text::clip(self.outcome_data.as_deref().unwrap_or_default(), 200);
        if self.outcome_kind.as_deref() == Some("ok") { format!("status {data}") } else { data }
    }

    /// For a command that was not approved. The result is not a control record, since nothing has changed.
    pub fn not_approved(self, decision: Decision, reason: &str) -> Self {
        Self { kind: "call".to_owned(), ..self }.decided(decision).ended(Outcome::Failed(reason.to_owned()))
    }

    pub fn with_seal(self, change: &impl AsRef<SealChange>) -> Self {
        let change = change.as_ref();
        Self { detail: Some(format!("{} {}", change.id(), change.name)), ..self }
    }

    /// `detail` is a call's `Facts`, or an outcome's `Bytes`.
    pub fn with_detail(self, detail: &impl Serialize) -> Self {
        Self { detail: serde_json::to_string(detail).ok(), ..self }
    }

    pub(super) fn seal(&self) -> Option<SealChange> {
        let (id, name) = self.detail.as_deref().filter(|_| self.is_control())?.split_once(' ')?;
        let effect = match id.strip_prefix('=') {
            Some(digest) => SealEffect::Unsealed(digest.to_owned()),
            None if id.is_empty() => SealEffect::Destroy,
            None => SealEffect::Seal(id.to_owned()),
        };
        Some(SealChange { name: name.to_owned(), effect })
    }

    /// The preset that this record confirms or narrows.
    pub(super) fn changed_preset(&self) -> Option<String> {
        let seal = self.seal().filter(|_| self.is_one_of(&[Control::ConfirmPreset, Control::TightenPreset]))?;
        crate::seal_name::rules_in(&seal.name).map(str::to_owned)
    }

    /// If this record says that the clock was set back, how far the clock had come.
    pub(super) fn time_reached(&self) -> Option<Timestamp> {
        if !self.is_one_of(&[Control::ClockSetBack]) {
            return None;
        }
        match &self.detail {
            Some(detail) => detail.parse().ok(),
            None => earlier_rows::time_reached(self.summary.as_deref()?),
        }
    }

    pub(crate) fn removed_secret(&self) -> Option<&str> {
        self.preset.as_deref().filter(|_| self.is_one_of(&[Control::SecretRemove]))?.strip_prefix(SECRET_PREFIX)
    }

    pub(super) fn is_control(&self) -> bool {
        self.kind == CONTROL
    }

    pub(super) fn is_one_of(&self, controls: &[Control]) -> bool {
        self.is_control() && controls.iter().any(|control| self.action.as_deref() == Some(control.word()))
    }

    pub(super) fn starts_a_head(&self) -> bool {
        self.is_one_of(&[Control::Init, Control::Unlock])
    }

    /// Anyone who can write the file can add a record with no MAC. So such a record may only narrow, or tell of a
    /// failure.
    pub(super) fn may_lack_a_mac(&self) -> bool {
        if self.is_control() {
            if self.is_one_of(&[Control::ClockSetBack]) {
                return self.detail.is_none() || (self.time_reached().is_some() && self.seal().is_none());
            }
            let was_cut_short = self.is_one_of(&Control::STORE_CHANGES) && self.outcome_kind.as_deref() == Some("err");
            return (was_cut_short || self.is_one_of(&Control::NARROWINGS))
                && self.seal().is_none_or(|seal| seal.nonce().is_none());
        }
        let ran = self.decision.as_deref().and_then(Decision::from_word).is_some_and(Decision::ran);
        !ran && self.outcome_kind.as_deref() == Some("err")
    }

    pub(super) fn hash(&self, previous: &[u8]) -> serde_json::Result<[u8; 32]> {
        Ok(crypto::digest(&[previous, &serde_json::to_vec(self)?]))
    }

    pub(super) fn insert(
        &self,
        log: &rusqlite::Connection,
        hash: &[u8],
        mac: Option<&[u8]>,
    ) -> rusqlite::Result<usize> {
        let values = rusqlite::params![
            self.seq,
            self.created_at,
            self.kind,
            self.call,
            self.preset,
            self.action,
            self.summary,
            self.decision,
            self.outcome_kind,
            self.outcome_data,
            self.client,
            self.session,
            self.via_event,
            self.uid,
            self.detail,
            hash,
            mac,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_record_gives_its_time_and_can_carry_no_seal() {
        let reached: Timestamp = "2030-01-01T00:00:00.5Z".parse().unwrap();
        let record = Record::clock_set_back(reached);
        let reworded = Record { summary: None, ..record.clone() };
        let of_an_earlier_release = Record { detail: None, ..record.clone() };
        for record in [reworded, of_an_earlier_release] {
            assert_eq!(record.time_reached(), Some(reached));
            assert!(record.may_lack_a_mac());
        }
        for detail in ["abcd preset/github", "2030-01-01 00:00:00Z", "{}"] {
            assert!(!Record { detail: Some(detail.to_owned()), ..record.clone() }.may_lack_a_mac(), "{detail}");
        }
    }
}
