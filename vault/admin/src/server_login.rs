//! The tokens that `server login` leaves in the store.

use anyhow::Result;
use policy::{EntryId, LOGIN_SECRET};

use crate::admin::Admin;

impl Admin<'_> {
    pub fn has_login(&self, server: &str) -> Result<bool> {
        self.has_secret(&login_secret(server))
    }

    /// Returns whether the server had a login.
    pub fn remove_login(&self, server: &str) -> Result<bool> {
        let name = login_secret(server);
        // Without the lock, a token refresh that is under way would store the login again.
        let _no_refresh = self.home().lock_renewal(&name)?;
        self.remove_secret(&name)
    }
}

fn login_secret(server: &str) -> String {
    format!("{}{LOGIN_SECRET}", EntryId::server(server))
}
