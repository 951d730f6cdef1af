//! Opening the log, and appending to it.

use std::collections::HashMap;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use policy::RateLimit;
use rusqlite::{Connection, TransactionBehavior};

use super::chain::{self, Position};
use super::record::Record;
use super::words::Outcome;
use super::{clock, rate, unrecorded};
use crate::files;
use crate::home::Home;
use crate::keys::Keys;
use crate::store::StoreFile;

pub(super) const LOG_MISSING: &str = "the audit log went missing or was replaced";
const FORMAT: i64 = 3;
/// How long to wait for another process that is writing.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// For `lock` and `revoke`, which can leave a file in `state/unrecorded/` instead.
const URGENT_BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// For writes that are tried again, or that may be left out.
const BRIEF_BUSY_TIMEOUT: Duration = Duration::from_millis(200);

/// A call and its outcome as one row. The log has this as its view `events`.
pub const EVENTS: &str = include_str!("events.sql");

pub fn path(home: &Home) -> PathBuf {
    home.state("audit.db")
}

pub struct Log {
    pub(super) home: Home,
    open: Mutex<Option<OpenLog>>,
}

pub(super) struct OpenLog {
    pub connection: Connection,
    pub inode: u64,
}

/// What a call's start must outlast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Kill,
    /// The commit waits for the disk.
    PowerCut,
}

pub enum Start {
    /// Holds the record's number.
    Recorded(i64),
    /// Holds the reason for the refusal.
    OverRateLimit(String),
}

impl Log {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), open: Mutex::default() }
    }

    /// Commits `record` and returns its number. With `keys`, a MAC covers this record and all before it.
    pub fn append(&self, record: Record, keys: Option<&Keys>) -> Result<i64> {
        self.with(|open| open.append(record, keys, BUSY_TIMEOUT))
    }

    /// Appends records whose first try failed. This waits only briefly, and gives no call a second outcome. All records
    /// go in one commit, which takes the least room on a disk that is nearly full.
    pub(crate) fn append_late<'a>(&self, records: impl Iterator<Item = (&'a Record, Option<&'a Keys>)>) -> Result<()> {
        self.with(|open| {
            open.connection.busy_timeout(BRIEF_BUSY_TIMEOUT)?;
            let transaction = open.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (record, keys) in records {
                if !transaction.prepare_cached("SELECT 1 FROM records WHERE call = ?")?.exists([record.call])? {
                    chain::append(&transaction, record.clone(), keys)?;
                }
            }
            transaction.commit()?;
            Ok(open.connection.busy_timeout(BUSY_TIMEOUT)?)
        })
    }

    /// For a lock or a narrowing, which must hold even if the log cannot be written. In that case the record is
    /// left in `state/unrecorded/`, and the log's error is returned as the value.
    pub(crate) fn append_urgently(&self, record: Record, keys: Option<&Keys>) -> Result<Option<anyhow::Error>> {
        let Err(problem) = self.with(|open| open.append(record.clone(), keys, URGENT_BUSY_TIMEOUT)) else {
            return Ok(None);
        };
        unrecorded::write(&self.home, &record).with_context(|| format!("{problem:#}. Nor can state/ be written"))?;
        Ok(Some(problem))
    }

    /// Makes a change that takes effect outside the log, and then appends `record`. If the log does not take the
    /// record, its file stays in `state/unrecorded/`, and the log's error is returned as the value.
    pub(crate) fn append_after(
        &self,
        change: impl FnOnce() -> Result<()>,
        record: Record,
        keys: Option<&Keys>,
    ) -> Result<Option<anyhow::Error>> {
        let intent = unrecorded::write_intent(&self.home, &record).context(
            "nothing was changed, as state/unrecorded cannot be written. Free disk space, or mend its permissions",
        )?;
        change()?;
        if let Err(error) = self.append(record, keys) {
            return Ok(Some(error));
        }
        intent.withdraw();
        Ok(None)
    }

    /// Appends a call's start unless that would exceed `limit`. Both steps are one transaction, so servers
    /// cannot race past the limit.
    pub fn start(
        &self,
        record: Record,
        keys: Option<&Keys>,
        limit: Option<RateLimit>,
        durability: Durability,
    ) -> Result<Start> {
        self.with(|open| match durability {
            Durability::Kill => open.start(record, keys, limit),
            Durability::PowerCut => {
                open.connection.execute_batch("PRAGMA synchronous = FULL")?;
                let start = open.start(record, keys, limit)?;
                open.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
                Ok(start)
            }
        })
    }

    pub fn rate_refusal(&self, preset: &str, limit: Option<RateLimit>) -> Result<Option<String>> {
        self.with(|open| rate::refusal(&open.connection, preset, limit))
    }

    pub fn position(&self) -> Result<Position> {
        self.with(|open| chain::last(&open.connection))
    }

    /// Gives an outcome to each call that a killed vault left without one. `noted` has the outcomes that the vault
    /// knew, by the numbers of their calls.
    pub(crate) fn settle(&self, session: &str, after_record: i64, noted: &HashMap<i64, String>) -> Result<()> {
        self.with(|open| {
            let transaction = open.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let unsettled = format!(
                "SELECT id, decision = 'pending' FROM ({EVENTS}) WHERE id > ?1 AND session = ?2 AND outcome_kind IS NULL"
            );
            let read = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get(1)?));
            let calls: Result<Vec<(i64, bool)>, _> =
                transaction.prepare(&unsettled)?.query_map((after_record, session), read)?.collect();
            for (call, is_pending) in calls? {
                let outcome = Outcome::Failed(if let Some(outcome) = noted.get(&call) {
                    format!("the server ended before the log could take the outcome, which was: {outcome}")
                } else if is_pending {
                    "the server was killed before the user answered, and nothing was sent".to_owned()
                } else {
                    "interrupted: the server was killed, and the request may have been sent".to_owned()
                });
                chain::append(&transaction, Record::outcome(call, session, outcome), None)?;
            }
            Ok(transaction.commit()?)
        })
    }

    /// Moves the log away whole. The next log starts locked.
    pub fn archive(&self, to: &std::path::Path) -> Result<()> {
        let _ = self.with(|open| Ok(open.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?));
        self.open.lock().expect("a panic ends the process").take();
        std::fs::rename(path(&self.home), to).context("cannot move the old audit log away")
    }

    /// Runs `work` on the open log. The file is opened anew if it was replaced or failed last time, so that mending it
    /// needs no restart.
    pub(super) fn with<T>(&self, work: impl FnOnce(&mut OpenLog) -> Result<T>) -> Result<T> {
        let path = path(&self.home);
        let mut slot = self.open.lock().expect("a panic ends the process");
        let inode = std::fs::metadata(&path).ok().filter(|metadata| metadata.len() > 0).map(|metadata| metadata.ino());
        let current = slot.take().filter(|open| Some(open.inode) == inode);
        let attempt = || {
            let mut open = current.map_or_else(|| self.connect(), Ok)?;
            self.append_unrecorded(&mut open)?;
            if let Some(record) = clock::record_if_set_back(&open.connection)? {
                open.append(record, None, BRIEF_BUSY_TIMEOUT)?;
            }
            let value = work(&mut open)?;
            *slot = Some(open);
            anyhow::Ok(value)
        };
        let result = attempt();
        result.map_err(|error| {
            anyhow::anyhow!(
                "the audit log {} cannot be used ({error:#}). Free disk space, mend its permissions, or end a server \
                 that is stopped; if it is damaged, move it away and run `mcp-warden unlock`",
                path.display()
            )
        })
    }

    fn append_unrecorded(&self, open: &mut OpenLog) -> Result<()> {
        for unrecorded in unrecorded::list(&self.home)? {
            open.append(unrecorded.record, None, BRIEF_BUSY_TIMEOUT)?;
            // Another process may have recorded it too, which does no harm.
            files::remove_if_there(&unrecorded.path)?;
        }
        Ok(())
    }

    fn connect(&self) -> Result<OpenLog> {
        let path = path(&self.home);
        let _creating = self.home.lock_within("audit", URGENT_BUSY_TIMEOUT)?;
        // A log that cannot be looked at may well be there, and must not be replaced.
        if !path.try_exists()? || std::fs::metadata(&path)?.len() == 0 {
            // Servers that still have the lost log open must not share these files with the new log.
            for name in ["audit.db", "audit.db-wal", "audit.db-shm"] {
                let _ = std::fs::remove_file(self.home.state(name));
            }
            std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        }
        let mut connection = Connection::open(&path)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        // The vault can write no temporary file outside of state/.
        connection.execute_batch("PRAGMA temp_store = MEMORY")?;
        let format: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        ensure!(format <= FORMAT, "it has format {format}, from a newer mcp-warden");
        if format < FORMAT {
            self.migrate(&mut connection, format)?;
        }
        // A commit outlives a killed process without waiting for the disk.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8388608;
             PRAGMA cache_size = -256",
        )?;
        Ok(OpenLog { connection, inode: std::fs::metadata(&path).context("it was moved")?.ino() })
    }

    /// Format 0 is an empty file.
    fn migrate(&self, connection: &mut Connection, format: i64) -> Result<()> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if format == 0 {
            transaction.execute_batch(include_str!("schema.sql"))?;
        }
        if format < 2 {
            transaction.execute_batch(include_str!("to_format_2.sql"))?;
        }
        transaction.execute_batch(include_str!("to_format_3.sql"))?;
        // The view of format 3 knows a `pending` call's late answer and a failure beside a status.
        transaction.execute_batch(&format!("DROP VIEW IF EXISTS events; CREATE VIEW events AS\n{EVENTS}"))?;
        transaction.pragma_update(None, "user_version", FORMAT)?;
        if format == 0 && StoreFile::path(&self.home).try_exists()? {
            chain::append(&transaction, Record::lock(LOG_MISSING), None)?;
        }
        Ok(transaction.commit()?)
    }
}

impl OpenLog {
    /// After an error the connection is closed, so its settings need no restoring then.
    fn append(&mut self, record: Record, keys: Option<&Keys>, busy_timeout: Duration) -> Result<i64> {
        if !record.is_control() {
            return self.commit(record, keys);
        }
        // The commit waits for the disk, so that a power cut does not undo a lock.
        self.connection.busy_timeout(busy_timeout)?;
        self.connection.execute_batch("PRAGMA synchronous = FULL")?;
        let seq = self.commit(record, keys)?;
        // A checkpoint copies the record into the main file, so that deleting the -wal file does not undo a lock
        // either. A long reader can prevent only this step.
        self.connection.busy_timeout(BRIEF_BUSY_TIMEOUT)?;
        let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(FULL)");
        self.connection.execute_batch("PRAGMA synchronous = NORMAL")?;
        self.connection.busy_timeout(BUSY_TIMEOUT)?;
        Ok(seq)
    }

    fn start(&mut self, record: Record, keys: Option<&Keys>, limit: Option<RateLimit>) -> Result<Start> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if let Some(refusal) = rate::refusal(&transaction, record.preset.as_deref().unwrap_or_default(), limit)? {
            return Ok(Start::OverRateLimit(refusal));
        }
        let seq = chain::append(&transaction, record, keys)?;
        transaction.commit()?;
        Ok(Start::Recorded(seq))
    }

    fn commit(&mut self, record: Record, keys: Option<&Keys>) -> Result<i64> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let seq = chain::append(&transaction, record, keys)?;
        transaction.commit()?;
        Ok(seq)
    }
}
