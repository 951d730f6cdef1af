//! The open store, for one command. The other files add what can be done with it.

use anyhow::Result;
use state::audit::{Log, Position, Record, Verdict};
use state::home::Home;
use state::keys::Keys;
use state::seals::{Sealable, Seals};
use state::staged::ReadGuard;
use state::store::Store;
use vault::Catalog;
use vault::owner::{self, Channel};

use crate::terminal::Terminal;

pub struct Admin<'a> {
    pub(crate) store: Store,
    pub(crate) keys: Keys,
    pub(crate) log: Log,
    pub(crate) terminal: &'a dyn Terminal,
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

    pub(crate) fn seals(&self) -> Result<Seals> {
        let guard = ReadGuard::acquire(self.home())?;
        Seals::in_force(&guard, &self.log.narrowings(&self.keys, &Position::default())?)
    }

    pub(crate) fn is_sealed(&self, subject: &impl Sealable) -> Result<bool> {
        Ok(self.seals()?.holds(&self.keys, subject))
    }

    pub(crate) fn record(&self, record: Record) -> Result<()> {
        self.log.append(record, Some(&self.keys)).map(drop)
    }

    /// Running servers notice `change` whatever becomes of `record`.
    pub(crate) fn change_store(&self, record: Record, change: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
        let in_force = state::lock::change_store(self.home(), Some(&self.keys), record, || change(&self.store))?;
        self.terminal.warn_of_each(in_force.warnings());
        Ok(())
    }

    pub fn home(&self) -> &Home {
        &self.store.home
    }
}
