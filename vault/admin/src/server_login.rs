//! Deleting what `server login` has left in the store.

use anyhow::Result;
use policy::{LOGIN_SECRET, guard_name};

use crate::admin::Admin;

impl Admin<'_> {
    /// Returns whether there was one.
    pub fn remove_login(&self, server: &str) -> Result<bool> {
        let name = guard_name(server) + LOGIN_SECRET;
        // Or else a refresh that is under way would put the login back.
        let _no_refresh = self.home().lock_renewal(&name)?;
        self.remove_secret(&name)
    }
}
