//! What one request's page is made from. If the log or the config is unusable, the rest is still shown.

use std::sync::{Arc, Mutex, MutexGuard};

use admin::{Catalog, Home};
use anyhow::{Result, anyhow};
use audit::reader::Reader;

use super::index::Index;
use super::query::Query;
use super::seal_check::{SealCheck, Sealed};

pub struct Visit<'a> {
    pub home: &'a Home,
    pub query: Query,
    pub catalog: Result<Catalog>,
    pub log: Result<Reader>,
    pub index: &'a Mutex<Index>,
    /// Whether the index has yet to reach the end of the log.
    pub is_behind: bool,
    pub seal_check: &'a SealCheck,
}

impl Visit<'_> {
    pub fn log(&self) -> Result<&Reader> {
        self.log.as_ref().map_err(|error| anyhow!("the audit log cannot be read: {error:#}. Run `mcp-warden doctor`"))
    }

    pub fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("a panic ends the process")
    }

    /// The error says why the seals could not be checked.
    pub fn sealed(&self, catalog: &Catalog) -> Result<Arc<Sealed>, String> {
        self.seal_check.current(self.home, catalog, !self.query.is_refresh())
    }
}
