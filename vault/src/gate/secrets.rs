//! Reading the secrets that a permit names, and the others for redaction. Only `comparison.rs` also reads a preset's
//! or a server's secret.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use policy::Preset;
use redact::{OtherSecrets, Secret};
use secrecy::SecretString;
use upstream::{Deadline, Renewal, Renewer, Secrets};

use crate::gate::permit::Permit;
use crate::process::vault::Vault;
use crate::rules::snapshot::CachedSecret;

/// Even in constant use, since a command's value can change with no record in the log.
const LONGEST_CACHED: Duration = Duration::from_secs(300);
const STORE_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct SecretReader<'a> {
    pub vault: &'a Arc<Vault>,
    pub permit: &'a Permit,
}

impl SecretReader<'_> {
    pub async fn read_all(&self, into: &mut Secrets) -> Result<()> {
        for name in self.permit.secret_names() {
            into.insert(name, self.read_permitted(name).await?);
        }
        Ok(())
    }

    /// Reads the password only if the preset's calls may go through the proxy.
    pub async fn read_proxy_password(&self, preset: &Preset, into: &mut Secrets) -> Result<()> {
        let network = &self.permit.snapshot().keys.settings().network;
        if preset.destination.may_use_proxy(network)
            && let Some(login) = &network.proxy_auth
        {
            into.insert(&login.secret, self.read(&login.secret).await?);
        }
        Ok(())
    }

    /// A reply can hold any stored key, not only the one that was sent. A driver can have these redacted, and cannot read them.
    pub async fn read_others_for_redaction(&self, into: &Secrets) -> Result<()> {
        let snapshot = self.permit.snapshot();
        let reading = || {
            let confirmed: Vec<String> = snapshot.confirmed_secrets.iter().cloned().collect();
            let is_unconfirmed = |name: &&str| !snapshot.confirmed_secrets.contains(*name);
            let unconfirmed = snapshot.keys.fingerprinted_names().filter(is_unconfirmed).map(str::to_owned).collect();
            self.vault.with_store(move |store| {
                let read =
                    |names: Vec<String>| anyhow::Ok(Arc::new(OtherSecrets::new(&store.backend.get_all(&names)?)));
                Ok([read(confirmed)?, read(unconfirmed)?])
            })
        };
        into.redact_others(snapshot.secrets.for_redaction.get_or_try_init(reading).await?);
        Ok(())
    }

    /// The upstream refused the call's secrets, so any that come from a command are fetched afresh for the next call.
    pub fn forget_fetched(&self) {
        let snapshot = self.permit.snapshot();
        for name in self.permit.secret_names() {
            if snapshot.keys.commands.contains_key(name) {
                snapshot.secrets.by_name.forget_if(name, |_| true);
            }
        }
    }

    async fn read_permitted(&self, name: &str) -> Result<Arc<Secret>> {
        ensure!(self.permit.secret_names().iter().any(|own| own == name), "the secret `{name}` is not this call's");
        let is_reserved = self.permit.snapshot().keys.settings().secrets().any(|reserved| reserved == name);
        ensure!(!is_reserved, "the secret `{name}` is the bot token or the proxy's password, which no preset may use");
        self.read(name).await
    }

    async fn read(&self, name: &str) -> Result<Arc<Secret>> {
        let cache = &self.permit.snapshot().secrets.by_name;
        cache.forget_if(name, |cached| cached.stale_at.has_passed());
        Ok(cache.get(name, self.read_uncached(name)).await?.secret)
    }

    async fn read_uncached(&self, name: &str) -> Result<CachedSecret> {
        let value = match self.permit.snapshot().keys.commands.get(name) {
            Some(command) => crate::owner::fetch_secret(&self.vault.desk, name, command).await?,
            None => {
                let name = name.to_owned();
                self.vault.with_store(move |store| store.secret(&name)).await?
            }
        };
        Ok(CachedSecret { secret: Arc::new(Secret::new(value)), stale_at: Deadline::after(LONGEST_CACHED) })
    }

    async fn begin_renewal(&self, name: &str) -> Result<Renewal> {
        let home = self.vault.home.clone();
        let renewed = name.to_owned();
        let excludes_other_vaults = tokio::task::spawn_blocking(move || home.lock_renewal(&renewed)).await??;
        // Another vault may have replaced it.
        self.permit.snapshot().secrets.by_name.forget_if(name, |_| true);
        let current = self.read_permitted(name).await?;
        let keeps_the_vault_running = self.vault.renewals.clone().read_owned().await;

        let vault = self.vault.clone();
        let name = name.to_owned();
        let store_new = move |value: SecretString| {
            let storing = async move {
                let Err(error) = put(&vault, &name, &value).await else { return };
                log::warn!(
                    "the new refresh token of `{name}` is not stored yet: {error:#}. Mend that while this process runs, \
                     or the token is lost"
                );
                tokio::spawn(async move {
                    // The stored token is spent, and an issuer that sees it again may revoke the new token too.
                    let _held = (excludes_other_vaults, keeps_the_vault_running);
                    while put(&vault, &name, &value).await.is_err() {
                        tokio::time::sleep(STORE_AGAIN_AFTER).await;
                    }
                });
            };
            storing.boxed()
        };
        Ok(Renewal { current, store_new: Box::new(store_new) })
    }
}

async fn put(vault: &Vault, name: &str, value: &SecretString) -> Result<()> {
    let (name, value) = (name.to_owned(), value.clone());
    vault.with_store(move |store| store.put(&name, Some(&value))).await
}

impl Renewer for SecretReader<'_> {
    fn begin<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Renewal>> {
        self.begin_renewal(name).boxed()
    }

    fn check_store(&self) -> BoxFuture<'_, Result<()>> {
        self.vault.with_store(|store| store.check_writable()).boxed()
    }
}
