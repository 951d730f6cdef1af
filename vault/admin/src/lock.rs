//! Locking, which needs no owner and no open store, and unlocking, which needs both.

use anyhow::{Result, ensure};
use protocol::prompt::Prompt;
use state::audit::{Control, Lock, Log, Record};
use state::home::Home;
use state::lock::{InForce, Locker};

use crate::admin::Admin;
use crate::consent::Presence;

pub fn lock(home: &Home, reason: &str, by: &str) -> Result<InForce> {
    state::lock::lock(home, reason, Locker { client: by.to_owned(), uid: None })
}

/// The lock as the log shows it without the store's key.
pub fn lock_on_record(home: &Home) -> Result<Option<Lock>> {
    Log::new(home).lock(None)
}

/// Makes the log ready to be read: it exists, and the calls of killed servers have their outcomes.
pub fn settle_log(home: &Home) -> Result<()> {
    let log = Log::new(home);
    state::activity::settle_orphaned_calls(home, &log);
    log.position().map(drop)
}

impl Admin<'_> {
    pub fn lock_in_force(&self) -> Result<Option<Lock>> {
        self.log.lock(Some(&self.keys))
    }

    /// Returns whether there was a lock to end.
    pub fn unlock(&self) -> Result<bool> {
        let Some(lock) = self.lock_in_force()? else { return Ok(false) };
        let asked_in = self.log.generation()?;
        let prompt =
            Prompt::new("mcp-warden: end the lock?").field("Locked since", &lock.since).field("Reason", &lock.reason);
        let record = Record::control(Control::Unlock, "mcp-warden", "end the lock");
        let record = self.consent(record, prompt, Presence::Required)?;
        ensure!(!self.log.locked_since(asked_in)?, "it was locked again meanwhile. Run `mcp-warden unlock` once more");
        self.record(record)?;
        Ok(true)
    }
}
