//! What every command starts from.

use admin::{Admin, Editor};
use anyhow::Result;
use setup::first_run::{self, StoreOptions};
use state::home::Home;

use crate::terminal::Tty;

pub struct Context {
    pub home: Home,
    pub terminal: Tty,
}

impl Context {
    pub fn admin(&self) -> Result<Admin<'_>> {
        Admin::open(&self.home, &self.terminal)
    }

    pub fn editor(&self) -> Editor<'_> {
        Editor {
            home: &self.home,
            terminal: &self.terminal,
            open_or_create_store: Box::new(|| self.admin_with_store()),
        }
    }

    pub fn has_store(&self) -> Result<bool> {
        Ok(state::store::store_kind(&self.home)?.is_some())
    }

    /// As `admin`, and chooses a store first if there is none.
    pub fn admin_with_store(&self) -> Result<Admin<'_>> {
        if admin::needs_init(&self.home)? {
            first_run::run(&self.home, &self.terminal, StoreOptions::default())?;
        }
        self.admin()
    }
}
