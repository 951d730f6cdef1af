//! What every command starts from.

use anyhow::Result;
use vault::admin::Admin;
use vault::home::Home;

use crate::setup::{self, StoreOptions};
use crate::terminal::Tty;

pub struct Context {
    pub home: Home,
    pub terminal: Tty,
}

impl Context {
    pub fn admin(&self) -> Result<Admin<'_>> {
        Admin::open(&self.home, &self.terminal)
    }

    /// As `admin`, and chooses a store first if there is none.
    pub fn admin_with_store(&self) -> Result<Admin<'_>> {
        if vault::admin::store_kind(&self.home)?.is_none() {
            setup::run(&self.home, &self.terminal, StoreOptions::default())?;
        }
        self.admin()
    }
}
