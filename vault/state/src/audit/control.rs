//! What the log tells running servers: the lock, narrowed presets, and that the store has changed.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::OptionalExtension;

use super::chain::{self, Position};
use super::log::{LOG_MISSING, Log};
use super::record::{Record, SealEffect};
use super::unrecorded;
use super::words::Control;
use crate::keys::Keys;
use crate::seal_name;

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Lock {
    pub since: String,
    pub reason: String,
}

/// A value that changes with every control record, and when the log's file is replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Generation {
    inode: u64,
    seq: i64,
}

#[derive(Default)]
pub struct Narrowings {
    /// For each seal that the log knows of, the one nonce that counts. The nonce is empty for a seal that was
    /// destroyed.
    pub nonces: HashMap<String, String>,
    /// The servers, by their seal's name, whose rules were sealed, narrowed or taken away after they were last sealed.
    pub has_newer_rules: HashSet<String>,
    /// Presets that were revoked, removed or denied after a server read its config.
    pub withdrawn: HashSet<String>,
    /// The presets that were confirmed or narrowed after a server read its config, and not withdrawn afterwards.
    pub changed: BTreeMap<String, Changed>,
    /// When each preset was last revoked, unless it was confirmed since.
    pub revoked_at: HashMap<String, Timestamp>,
    /// Secrets that were removed after a server read its config.
    pub removed_secrets: HashSet<String>,
    /// For each preset, the latest time from which the clock was set back since the preset was confirmed.
    pub time_reached: HashMap<String, Timestamp>,
}

#[derive(Clone)]
pub struct Changed {
    /// The digest of the version that a narrowing has published with no seal, in hex.
    pub unsealed_version: Option<String>,
}

/// What ends calls that are under way.
#[derive(Default)]
pub struct Endings {
    pub locked: bool,
    pub withdrawn: Vec<String>,
    /// Presets whose rules have changed, and may now forbid a call.
    pub changed: Vec<String>,
    pub removed_secrets: Vec<String>,
}

impl Generation {
    pub fn is_after(self, position: &Position) -> bool {
        self.seq > position.seq
    }
}

impl Log {
    pub fn generation(&self) -> Result<Generation> {
        self.with(|open| {
            let mut query =
                open.connection.prepare_cached("SELECT coalesce(max(seq), 0) FROM records WHERE kind = 'control'")?;
            Ok(Generation { inode: open.inode, seq: query.query_row([], |row| row.get(0))? })
        })
    }

    /// The lock in force. Without `keys` the head is not verified, which is safe because no secret can be read either.
    pub fn lock(&self, keys: Option<&Keys>) -> Result<Option<Lock>> {
        self.recorded_lock(keys).or_else(|error| self.unrecorded_lock().map(Some).ok_or(error))
    }

    fn unrecorded_lock(&self) -> Option<Lock> {
        let mut records = unrecorded::list(&self.home).ok()?.into_iter().map(|unrecorded| unrecorded.record);
        let reason = records.find(|record| record.is_one_of(&[Control::Lock]))?.summary.unwrap_or_default();
        Some(Lock { since: "a time that the audit log could not record".to_owned(), reason })
    }

    fn recorded_lock(&self, keys: Option<&Keys>) -> Result<Option<Lock>> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let head = chain::head(&log, keys)?;
            let unexplained = |reason: &str| Lock { since: "an unknown time".to_owned(), reason: reason.to_owned() };
            let Some(seq) = chain::lock_record(&log, head.as_ref())? else {
                let is_head_missing = keys.is_some() && head.is_none();
                return Ok(is_head_missing.then(|| unexplained(LOG_MISSING)));
            };
            let read = |row: &rusqlite::Row<'_>| Ok(Lock { since: row.get(0)?, reason: row.get(1)? });
            let lock =
                log.query_row("SELECT created_at, summary FROM records WHERE seq = ?", [seq], read).optional()?;
            Ok(Some(lock.unwrap_or_else(|| unexplained("the lock's record was removed from the audit log"))))
        })
    }

    /// Whether `lock` was run since `earlier`, even if `unlock` followed.
    pub fn locked_since(&self, earlier: Generation) -> Result<bool> {
        Ok(self.endings_since(earlier)?.locked)
    }

    pub(crate) fn has_seal_change(&self, change_id: &str) -> Result<bool> {
        self.with(|open| {
            let sql = "SELECT 1 FROM records WHERE kind = 'control' AND instr(detail, ? || ' ') = 1";
            Ok(open.connection.prepare_cached(sql)?.exists([change_id])?)
        })
    }

    pub fn endings_since(&self, earlier: Generation) -> Result<Endings> {
        self.with(|open| {
            // A log that was replaced starts locked.
            let mut endings = Endings { locked: open.inode != earlier.inode, ..Endings::default() };
            let mut query =
                open.connection.prepare_cached("SELECT * FROM records WHERE kind = 'control' AND seq > ?")?;
            for record in query.query_map([earlier.seq], Record::from_row)? {
                let record = record?;
                endings.locked |= record.is_one_of(&[Control::Lock]);
                endings.changed.extend(record.changed_preset());
                endings.removed_secrets.extend(record.removed_secret().map(str::to_owned));
                if record.is_one_of(&Control::WITHDRAWALS) {
                    endings.withdrawn.extend(record.preset);
                }
            }
            Ok(endings)
        })
    }

    pub fn narrowings(&self, keys: &Keys, config_read_at: &Position) -> Result<Narrowings> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let mut same_record = log.prepare(
                "SELECT 1 FROM records WHERE seq = ?1 AND hash = ?2 UNION SELECT 1 FROM gaps WHERE ?1 >= first AND ?1 < next",
            )?;
            let is_same_log = same_record.exists((config_read_at.seq, &config_read_at.hash))?;
            let mut found = Narrowings::default();
            // Whether the head is genuine is checked with the lock.
            let head = chain::head(&log, None)?;
            let mut controls = Vec::new();
            let mut query = log.prepare(
                "SELECT r.*, coalesce((SELECT hash FROM records WHERE seq = r.seq - 1),
                                      (SELECT last_hash FROM gaps WHERE next = r.seq)) AS previous
                 FROM records r WHERE kind = 'control' ORDER BY seq",
            )?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let record = Record::from_row(row)?;
                let previous: Option<Vec<u8>> = row.get("previous")?;
                let mac: Option<Vec<u8>> = row.get("mac")?;
                let hash = record.hash(&previous.unwrap_or_default())?;
                let is_genuine = mac.is_some_and(|mac| chain::has_genuine_mac(keys, &hash, &mac));
                if head.as_ref().is_some_and(|head| record.seq <= head.seq) {
                    controls = chain::with_control(&controls, &record)?;
                }
                found.follow_seal(&record, is_genuine);
                found.follow_clock(&record);
                let preset = record.preset.clone().unwrap_or_default();
                if record.is_one_of(&[Control::Revoke])
                    && let Ok(time) = record.created_at.parse()
                {
                    found.revoked_at.insert(preset.clone(), time);
                }
                if !is_same_log || record.seq > config_read_at.seq {
                    found.follow_preset(&record, preset);
                    found.removed_secrets.extend(record.removed_secret().map(str::to_owned));
                }
            }
            ensure!(
                head.and_then(|head| head.controls).is_none_or(|expected| expected == controls),
                "it does not verify: the record of one of the user's commands was edited or removed"
            );
            Ok(found)
        })
    }
}

impl Narrowings {
    fn follow_preset(&mut self, record: &Record, preset: String) {
        if record.is_one_of(&Control::WITHDRAWALS) {
            self.changed.remove(&preset);
            self.withdrawn.insert(preset);
        } else if let Some(name) = record.changed_preset() {
            let unsealed_version = match record.seal().map(|seal| seal.effect) {
                Some(SealEffect::Unsealed(digest)) => Some(digest),
                _ => None,
            };
            self.changed.insert(name, Changed { unsealed_version });
        }
    }

    fn follow_clock(&mut self, record: &Record) {
        let Some(reached) = record.time_reached() else { return };
        for preset in self.nonces.keys().filter_map(|seal| seal_name::rules_in(seal)) {
            let latest = self.time_reached.entry(preset.to_owned()).or_insert(reached);
            *latest = reached.max(*latest);
        }
    }

    /// A record with no MAC of its own can destroy a seal, and can never bring a seal into force.
    fn follow_seal(&mut self, record: &Record, is_genuine: bool) {
        let Some(seal) = record.seal() else { return };
        if is_genuine || seal.nonce().is_none() {
            self.nonces.insert(seal.name.clone(), seal.nonce().unwrap_or_default().to_owned());
        } else if let Some(earlier) = self.nonces.get_mut(&seal.name) {
            earlier.clear();
        }
        // A server's rules are sealed as a preset, under the name of the server's own seal.
        if let Some(server) = seal_name::rules_in(&seal.name).filter(|name| seal_name::is_of_server(name)) {
            self.has_newer_rules.insert(server.to_owned());
        } else if is_genuine {
            self.has_newer_rules.remove(&seal.name);
        }
        if is_genuine && record.is_one_of(&[Control::ConfirmPreset]) {
            let preset = seal_name::rules_in(&seal.name).unwrap_or_default();
            self.revoked_at.remove(preset);
            self.time_reached.remove(preset);
        }
    }
}
