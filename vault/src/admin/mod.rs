//! What the owner's commands can do. Nothing here returns a secret, and whatever widens access asks the owner.

mod consent;
mod presets;
mod secrets;
mod servers;
mod setup;

use anyhow::Result;
use protocol::desk::Choice;
use protocol::prompt::Prompt;
use secrecy::SecretString;

pub use self::consent::AtTerminal;
use self::consent::Presence;
pub use self::presets::{Narrowing, narrow};
pub use self::secrets::{Adopted, original_is_present};
pub use self::servers::Wrapped;
pub use self::setup::{Setup, StoreChoice, StoreKind, close_store, init, open_store, store_kind};
use crate::audit::{Lock, Log, Record, Verdict};
use crate::catalog::Catalog;
use crate::home::Home;
use crate::owner::{self, Channel};
use crate::sending::{self, Calls};
use crate::store::{Keys, Store};

/// The terminal of the command that is running.
pub trait Terminal {
    fn is_present(&self) -> bool;
    fn tell(&self, line: &str);
    /// Shows the prompt and reads the answer.
    fn choose(&self, prompt: &Prompt) -> Result<Choice>;
    /// Reads a line without echo.
    fn read_hidden(&self, label: &str) -> Result<SecretString>;
}

/// The open store, for one command.
pub struct Admin<'a> {
    store: Store,
    keys: Keys,
    log: Log,
    terminal: &'a dyn Terminal,
}

impl<'a> Admin<'a> {
    pub fn open(home: &Home, terminal: &'a dyn Terminal) -> Result<Self> {
        let store = Store::open(home)?;
        Ok(Self { keys: store.keys()?, store, log: Log::new(home), terminal })
    }

    pub fn channel(&self) -> Channel {
        Channel::in_force(&self.keys)
    }

    /// Ways in which the settings in force are not what the user asked for.
    pub fn warnings(&self, catalog: &Catalog) -> Vec<String> {
        owner::warnings(&self.keys, &catalog.settings)
    }

    pub fn verify_log(&self) -> Result<Verdict> {
        self.log.verify(&self.keys)
    }

    pub fn lock_in_force(&self) -> Result<Option<Lock>> {
        self.log.lock(Some(&self.keys))
    }

    /// Returns whether there was a lock to end.
    pub fn unlock(&self) -> Result<bool> {
        let Some(lock) = self.lock_in_force()? else { return Ok(false) };
        let asked_at = self.log.mark()?;
        let prompt =
            Prompt::new("mcp-warden: end the lock?").field("Locked since", &lock.since).field("Reason", &lock.reason);
        let record =
            self.consent(Record::control("unlock", "mcp-warden", "end the lock"), prompt, Presence::Required)?;
        anyhow::ensure!(
            !self.log.locked_since(asked_at)?,
            "it was locked again meanwhile. Run `mcp-warden unlock` once more"
        );
        self.record(record).map(|()| true)
    }

    fn record(&self, record: Record) -> Result<()> {
        self.log.append(record, Some(&self.keys)).map(drop)
    }

    fn home(&self) -> &Home {
        &self.store.home
    }
}

/// Needs no owner, no open store and no valid config.
pub fn lock(home: &Home, reason: Option<&str>, by: &str) -> Result<InForce> {
    record_lock(home, Record { client: Some(by.to_owned()), ..Record::lock(reason.unwrap_or_default()) })
}

pub(crate) fn record_lock(home: &Home, record: Record) -> Result<InForce> {
    let unrecorded = Log::new(home).append_urgently(record, None);
    let unrecorded = unrecorded.map_err(|error| anyhow::anyhow!("NOT locked: {error:#}. End the servers instead"))?;
    Ok(InForce { unrecorded, calls: sending::wait_for_all(home) })
}

/// A lock or a narrowing that holds.
pub struct InForce {
    /// Why the audit log does not have it yet.
    unrecorded: Option<anyhow::Error>,
    calls: Calls,
}

impl InForce {
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(problem) = &self.unrecorded {
            warnings.push(format!("it holds, and is not yet on record. No call runs until it is: {problem:#}"));
        }
        if self.calls == Calls::Unconfirmed {
            let warning = "a server with calls under way does not respond, and may be stopped. \
                           It ends them as soon as it goes on";
            warnings.push(warning.to_owned());
        }
        warnings
    }
}

/// The lock as the log shows it without the store's key.
pub fn lock_on_record(home: &Home) -> Result<Option<Lock>> {
    Log::new(home).lock(None)
}

/// Makes the log ready to be read: it exists, and the calls of killed servers have their outcomes.
pub fn settle_log(home: &Home) -> Result<()> {
    let log = Log::new(home);
    crate::serve::clear_up_after_the_dead(home, &log);
    log.last_record().map(drop)
}
