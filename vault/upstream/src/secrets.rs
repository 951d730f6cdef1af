//! One call's secrets. Each secret, and each value made from a secret, is redacted from what comes back.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use detect::InlineKeys;
use futures_util::future::BoxFuture;
use redact::{OtherSecrets, Redactor, Secret};
use secrecy::SecretString;

use crate::cache::locked;

#[derive(Default)]
pub struct Secrets {
    by_name: HashMap<String, Arc<Secret>>,
    redactor: Mutex<Redactor>,
}

/// Renews a secret that its upstream replaces with each use, such as a refresh token.
pub trait Renewer: Sync {
    /// Waits until no other server is renewing the secret.
    fn begin<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Renewal>>;

    /// Must pass before the secret is spent, since its successor has nowhere else to go.
    fn check_store(&self) -> BoxFuture<'_, Result<()>>;
}

/// The context of an error of [`Renewer::check_store`].
#[derive(Debug)]
pub(crate) struct UnwritableStore;

impl std::fmt::Display for UnwritableStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(
            "the token was not refreshed, since the secret store cannot be written. Nothing is lost: free disk space \
             or mend the store, then try again",
        )
    }
}

/// No other server reads the secret while this is held.
pub struct Renewal {
    pub current: Arc<Secret>,
    /// Returns after the first try. If that fails, the vault keeps the value and goes on trying.
    pub store_new: Box<dyn FnOnce(SecretString) -> BoxFuture<'static, ()> + Send>,
}

impl Secrets {
    pub fn insert(&mut self, name: &str, secret: Arc<Secret>) {
        self.by_name.insert(name.to_owned(), self.redact(secret));
    }

    /// Redacts the keys that stand in the config itself, which are sent as part of a URL or a header of the preset's.
    pub fn redact_inline(&self, keys: &InlineKeys) {
        for key in keys.spellings() {
            self.derived(key);
        }
    }

    pub fn get(&self, name: &str) -> Result<&Arc<Secret>> {
        self.by_name.get(name).with_context(|| format!("the secret `{name}` is not this call's"))
    }

    /// Redacts the other stored secrets too. The sets go from the most trusted to the least.
    pub fn redact_others(&self, others: &[Arc<OtherSecrets>]) {
        locked(&self.redactor).set_others(others);
    }

    /// A redactor of every secret that this call has had so far.
    pub fn redactor(&self) -> Redactor {
        locked(&self.redactor).clone()
    }

    pub(crate) fn get_optional(&self, name: Option<&str>) -> Result<Option<&Arc<Secret>>> {
        name.map(|name| self.get(name)).transpose()
    }

    /// Takes a value that was made from a secret, and redacts it as a secret from now on.
    pub(crate) fn derived(&self, value: impl Into<SecretString>) -> Arc<Secret> {
        self.redact(Arc::new(Secret::new(value.into())))
    }

    pub(crate) fn redact(&self, secret: Arc<Secret>) -> Arc<Secret> {
        locked(&self.redactor).add(secret.clone());
        secret
    }

    pub(crate) fn redact_all_of(&self, other: &Redactor) {
        locked(&self.redactor).extend(other);
    }
}

/// A name that nobody can guess.
pub(crate) fn random_name() -> String {
    let bytes = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    hex::encode(bytes.expect("the system gives random bytes").expose())
}
