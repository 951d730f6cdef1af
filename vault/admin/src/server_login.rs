//! What `server login` needs of the store, and what it leaves there.

use anyhow::{Context, Result, ensure};
use policy::{LOGIN_SECRET, Network, Origin, guard_name};
use protocol::stored_login::StoredLogin;
use secrecy::ExposeSecret;
use vault::{WrappedServer, owner};
use zeroize::Zeroizing;

use crate::admin::Admin;

impl Admin<'_> {
    pub fn network_in_force(&self) -> &Network {
        &self.keys.settings().network
    }

    /// The proxy's URL with its login, if requests to `origin` go through it.
    pub fn proxy_to(&self, origin: &Origin) -> Result<Option<Zeroizing<String>>> {
        owner::proxy_url(&self.store, self.network_in_force(), origin)
    }

    /// Fails unless a login may go on. Gives the secret that `auth.client_secret` names, which is sent wherever
    /// the server says, and so leaves the store only for a confirmed one.
    pub fn clear_login(&self, wrapped: &WrappedServer<'_>) -> Result<Option<Zeroizing<String>>> {
        ensure!(self.lock_in_force()?.is_none(), "mcp-warden is locked. Run `mcp-warden unlock` first");
        ensure!(self.is_server_sealed(wrapped)?, wrapped.unconfirmed_reason());
        let login = wrapped.server.remote().and_then(|remote| remote.login.as_ref());
        let Some(name) = &login.context("the server has no login")?.client_secret else { return Ok(None) };
        ensure!(
            self.keys.settings().secrets().all(|reserved| reserved != name),
            "`auth.client_secret` names the bot token or the proxy's password, which no server may use"
        );
        ensure!(
            !self.keys.commands.contains_key(name),
            "a client's secret is kept with the login, so it cannot come from a command. Store it as a value"
        );
        Ok(Some(Zeroizing::new(self.store.secret(name)?.expose_secret().trim().to_owned())))
    }

    pub fn store_login(&self, server: &str, login: &StoredLogin) -> Result<()> {
        let name = guard_name(server) + LOGIN_SECRET;
        // Or else a refresh that is under way would put the earlier login back.
        let _no_refresh = self.home().lock_renewal(&name)?;
        self.add_secret(&name, &login.to_text().into())
    }

    /// Returns whether there was one.
    pub fn remove_login(&self, server: &str) -> Result<bool> {
        let name = guard_name(server) + LOGIN_SECRET;
        let _no_refresh = self.home().lock_renewal(&name)?;
        self.remove_secret(&name)
    }
}
