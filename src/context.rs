//! What every command starts from.

use admin::{Admin, Editor, Home};
use anyhow::Result;
use setup::first_run::open_or_create_store;

use crate::terminal::Tty;

pub struct Context {
    pub home: Home,
    pub terminal: Tty,
}

impl Context {
    pub fn admin(&self) -> Result<Admin<'_>> {
        Admin::open(&self.home, &self.terminal)
    }

    /// As `admin`, but sets a store up first if there is none.
    pub fn admin_with_store(&self) -> Result<Admin<'_>> {
        open_or_create_store(&self.home, &self.terminal)
    }

    pub fn editor(&self) -> Editor<'_> {
        Editor {
            home: &self.home,
            terminal: &self.terminal,
            open_or_create_store: Box::new(|| self.admin_with_store()),
        }
    }
}
