//! Reading secrets for a call. Nothing else in a serving vault can, and all that it reads is redacted.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use protocol::message::Progress;
use secrecy::{ExposeSecret, SecretString};

use crate::gate::Recorded;
use crate::kept::Deadline;
use crate::locked;
use crate::redact::{Redactor, Secret};
use crate::session::Session;
use crate::standing::{Standing, Vault};
use crate::watch::Watch;

/// Even in constant use, since a command's value can change with no record in the log.
const LONGEST_KEPT: std::time::Duration = std::time::Duration::from_secs(300);

pub(crate) struct Permit<'a> {
    pub session: &'a Session,
    pub standing: Arc<Standing>,
    pub watch: Watch,
    /// How long a kept connection has to show that it is alive.
    pub probe_time: std::time::Duration,
    call: u64,
    redactor: &'a Mutex<Redactor>,
}

/// A secret that its upstream replaces with each use. No other server reads it while this is held.
pub(crate) struct Rotating {
    pub current: Arc<Secret>,
    name: String,
    vault: Arc<Vault>,
    _lock: std::fs::File,
    _keeps_the_vault_running: tokio::sync::OwnedRwLockReadGuard<()>,
}

impl Rotating {
    pub async fn replace(self, value: SecretString) -> Result<()> {
        if value.expose_secret() == self.current.expose() {
            return Ok(());
        }
        let name = self.name.clone();
        self.vault.with_store(move |store| store.put(&name, Some(&value))).await
    }
}

impl<'a> Permit<'a> {
    pub fn new(recorded: Recorded, session: &'a Session, call: u64, redactor: &'a Mutex<Redactor>) -> Self {
        let (standing, watch, probe_time) = recorded.into_parts();
        Self { session, standing, watch, probe_time, call, redactor }
    }

    pub async fn optional_secret(&self, name: Option<&str>) -> Result<Option<Arc<Secret>>> {
        let Some(name) = name else { return Ok(None) };
        self.secret(name).await.map(Some)
    }

    pub async fn rotating(&self, name: &str) -> Result<Rotating> {
        let (vault, lock_name) =
            (self.session.vault.clone(), format!("rotate-{}", hex::encode(&crate::digest(&[name.as_bytes()])[..8])));
        let home = vault.home.clone();
        let lock = tokio::task::spawn_blocking(move || home.lock(&lock_name)).await??;
        // Another server may have replaced it.
        self.standing.secrets.forget(name, |_| true);
        let (current, _keeps_the_vault_running) =
            (self.secret(name).await?, vault.rotations.clone().read_owned().await);
        Ok(Rotating { current, name: name.to_owned(), vault, _lock: lock, _keeps_the_vault_running })
    }

    /// The upstream refused these, so those that come from a command are fetched afresh for the next call.
    pub fn distrust(&self, names: Vec<&str>) {
        for name in names.into_iter().filter(|name| self.standing.keys.commands.contains_key(*name)) {
            self.standing.secrets.forget(name, |_| true);
        }
    }

    pub fn redact_also(&self, other: &Redactor) {
        locked(self.redactor).extend(other);
    }

    pub async fn secret(&self, name: &str) -> Result<Arc<Secret>> {
        let is_reserved = self.standing.keys.settings().secrets().any(|reserved| reserved == name);
        ensure!(!is_reserved, "the secret `{name}` is the bot token or the proxy's password, which no preset may use");
        self.read(name).await
    }

    pub async fn read_all(&self, names: Vec<&str>) -> Result<()> {
        for name in names {
            self.secret(name).await?;
        }
        Ok(())
    }

    pub fn report(&self, progress: Progress) {
        self.session.report(self.call, progress);
    }

    pub async fn proxy_login(&self) -> Result<Option<(&str, Arc<Secret>)>> {
        let Some(login) = &self.standing.keys.settings().network.proxy_auth else { return Ok(None) };
        Ok(Some((&login.username, self.read(&login.secret).await?)))
    }

    async fn read(&self, name: &str) -> Result<Arc<Secret>> {
        let read = async {
            let (vault, owned) = (&self.session.vault, name.to_owned());
            let value = match self.standing.keys.commands.get(name) {
                Some(command) => vault.desk.fetch(name, command).await?,
                None => vault.with_store(move |store| store.secret(&owned)).await?,
            };
            Ok((Deadline::after(LONGEST_KEPT), Arc::new(Secret::new(value))))
        };
        self.standing.secrets.forget(name, |(stale_at, _)| stale_at.has_passed());
        let (_, secret) = self.standing.secrets.get(name, read).await?;
        locked(self.redactor).add(secret.clone());
        Ok(secret)
    }

    /// Something made from a secret, which is redacted like one.
    pub fn derived(&self, value: SecretString) -> Arc<Secret> {
        self.redact(Secret::new(value))
    }

    pub fn redact(&self, secret: Secret) -> Arc<Secret> {
        let secret = Arc::new(secret);
        locked(self.redactor).add(secret.clone());
        secret
    }

    /// Knows all that this call has read so far.
    pub fn redactor(&self) -> Redactor {
        locked(self.redactor).clone()
    }
}
