//! What the log tells running servers: the lock, narrowed presets, and that the store has changed.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::{Log, chain};
use crate::store::Keys;

pub(super) const LOG_MISSING: &str = "the audit log went missing or was replaced";

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Lock {
    pub since: String,
    pub reason: String,
}

/// Changes with every control record, and with the log's file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    inode: u64,
    pub seq: i64,
}

#[derive(Default)]
pub(crate) struct Narrowings {
    /// For each seal that the log knows of, the one nonce that counts. It is empty for a seal that was destroyed.
    pub nonces: HashMap<String, String>,
    /// Presets that were revoked, removed or denied after a server read its config.
    pub withdrawn: HashSet<String>,
}

impl Log {
    pub fn mark(&self) -> Result<Mark> {
        self.with(|open| {
            let mut query =
                open.connection.prepare_cached("SELECT coalesce(max(seq), 0) FROM records WHERE kind = 'control'")?;
            Ok(Mark { inode: open.inode, seq: query.query_row([], |row| row.get(0))? })
        })
    }

    /// Without `keys` the head is taken on trust, and no secret can be read then.
    pub fn lock(&self, keys: Option<&Keys>) -> Result<Option<Lock>> {
        self.with(|open| {
            let log = open.connection.transaction()?;
            let head = chain::head(&log, keys)?;
            let unexplained = |reason: &str| Lock { since: "an unknown time".to_owned(), reason: reason.to_owned() };
            let Some(seq) = chain::lock_record(&log, head.as_ref())? else {
                return Ok((keys.is_some() && head.is_none()).then(|| unexplained(LOG_MISSING)));
            };
            let read = |row: &rusqlite::Row<'_>| Ok(Lock { since: row.get(0)?, reason: row.get(1)? });
            let lock =
                log.query_row("SELECT created_at, summary FROM records WHERE seq = ?", [seq], read).optional()?;
            Ok(Some(lock.unwrap_or_else(|| unexplained("the lock's record was removed from the audit log"))))
        })
    }

    /// Whether `lock` was run since `mark`, even if `unlock` followed.
    pub fn locked_since(&self, mark: Mark) -> Result<bool> {
        self.with(|open| {
            let mut query = open
                .connection
                .prepare_cached("SELECT 1 FROM records WHERE kind = 'control' AND action = 'lock' AND seq > ?")?;
            Ok(open.inode != mark.inode || query.exists([mark.seq])?)
        })
    }

    pub fn narrowings(&self, config_read_at: i64) -> Result<Narrowings> {
        self.with(|open| {
            let mut found = Narrowings::default();
            let mut query = open
                .connection
                .prepare("SELECT seq, action, preset, detail FROM records WHERE kind = 'control' ORDER BY seq")?;
            for row in query.query_map([], |row| row.try_into())? {
                let (seq, action, preset, seal): (i64, String, String, Option<String>) = row?;
                found.nonces.extend(
                    seal.as_ref()
                        .and_then(|seal| seal.split_once(' '))
                        .map(|(nonce, name)| (name.to_owned(), nonce.to_owned())),
                );
                if seq > config_read_at && matches!(action.as_str(), "revoke" | "remove_preset" | "deny_preset") {
                    found.withdrawn.insert(preset);
                }
            }
            Ok(found)
        })
    }
}
