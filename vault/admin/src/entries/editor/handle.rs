//! What every edit starts from.

use anyhow::Result;
use policy::{EntryId, Preset};
use state::home::Home;
use state::lock::Narrowing;

use crate::admin::Admin;
use crate::entries::narrowing::{Edited, narrow};
use crate::terminal::Terminal;

/// Edits the entries of one config. Unlike [`Admin`] it needs no open store, since a narrowing must work without one.
pub struct Editor<'a> {
    pub home: &'a Home,
    pub terminal: &'a dyn Terminal,
    /// Opens the store, and sets one up first if there is none. It is called only for an edit that needs a seal.
    pub open_or_create_store: Box<dyn Fn() -> Result<Admin<'a>> + 'a>,
}

impl<'a> Editor<'a> {
    /// The preset's secrets that are not stored. A closed store cannot tell, and then none are returned.
    pub fn missing_secrets<'p>(&self, preset: &'p Preset) -> Result<Vec<&'p str>> {
        if !self.has_store()? {
            return Ok(preset.secrets());
        }
        let Some(admin) = self.open_store() else { return Ok(Vec::new()) };
        Ok(preset.secrets().into_iter().filter(|secret| matches!(admin.has_secret(secret), Ok(false))).collect())
    }

    pub(super) fn open_store(&self) -> Option<Admin<'a>> {
        Admin::open(self.home, self.terminal).ok()
    }

    pub(super) fn has_store(&self) -> Result<bool> {
        Ok(state::store::store_kind(self.home)?.is_some())
    }

    pub(super) fn narrow(
        &self,
        admin: Option<&Admin<'_>>,
        entry: &EntryId,
        how: Narrowing,
        edited: Option<Edited<'_>>,
    ) -> Result<()> {
        self.terminal.warn_of_each(narrow(self.home, admin, entry, how, edited)?.warnings());
        Ok(())
    }
}
