//! The file store.

use std::time::Duration;

use anyhow::{Context, Result};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::backend::Backend;
use super::encrypted::{Encrypted, Entries};
use super::kernel;
use super::key::{Key, KeySource, read_key_file};
use super::store_file::StoreFile;
use crate::home::Home;

/// How long a reader waits for a change of the passphrase.
const LOCK_TIME_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct FileStore {
    home: Home,
    id: String,
    /// The key at the time when the store was opened. A change of the passphrase outdates this key.
    key: Key,
}

impl FileStore {
    pub fn open(home: &Home, id: &str, encrypted: &Encrypted) -> Result<Self> {
        let key = match key_of(id, encrypted) {
            // The store is closed for a moment while its passphrase changes.
            Err(_) if encrypted.key_file().is_none() => {
                let _lock = home.share_lock_within("store", LOCK_TIME_LIMIT)?;
                key_of(id, encrypted)?
            }
            key => key?,
        };
        Ok(Self { home: home.clone(), id: id.to_owned(), key })
    }

    fn entries(&self) -> Result<Entries> {
        current(&self.home)?.decrypt(&self.key).or_else(|_| {
            // The passphrase may have changed since the store was opened.
            let _lock = self.home.share_lock_within("store", LOCK_TIME_LIMIT)?;
            let encrypted = current(&self.home)?;
            encrypted.decrypt(&key_of(&self.id, &encrypted)?)
        })
    }
}

/// Reads the file afresh, since another process may have replaced it.
fn current(home: &Home) -> Result<Encrypted> {
    StoreFile::require(home)?.encrypted.context("state/store.json no longer holds a file store")
}

/// The key is sure to fit the file only while the lock `store` is held.
fn key_of(id: &str, encrypted: &Encrypted) -> Result<Key> {
    match encrypted.key_file() {
        Some(path) => read_key_file(path),
        None => kernel::get(id).context("the secret store is closed. Run `mcp-warden store open` in a terminal"),
    }
}

/// Keeps the store open, if `passphrase` is right.
pub fn open_with_passphrase(home: &Home, passphrase: &SecretString) -> Result<()> {
    let _lock = home.share_lock_within("store", LOCK_TIME_LIMIT)?;
    kernel::keep(&StoreFile::require(home)?.id, &current(home)?.key_from(passphrase)?)
}

/// Encrypts the store anew. After a kill at any step, the old passphrase or the new one opens it.
pub fn change_passphrase(home: &Home, old_key: &Key, new: &SecretString) -> Result<()> {
    let (source, new_key) = KeySource::new_passphrase(new)?;
    let _lock = home.lock("store")?;
    let id = StoreFile::require(home)?.id;
    let entries = current(home)?.decrypt(old_key).ok();
    let entries = entries.context("another command has changed the passphrase meanwhile. Run this one again")?;
    let encrypted = Some(Encrypted::encrypt(source, &new_key, &entries)?);
    // The store is closed meanwhile, since the old key beside the new file would look like damage.
    kernel::forget(&id)?;
    StoreFile { id: id.clone(), encrypted }.write(home)?;
    kernel::keep(&id, &new_key)
}

impl Backend for FileStore {
    fn get(&self, name: &str) -> Result<Option<SecretString>> {
        Ok(self.entries()?.get(name).map(|value| value.as_str().into()))
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<SecretString>> {
        let entries = self.entries()?;
        Ok(names.iter().filter_map(|name| entries.get(name)).map(|value| value.as_str().into()).collect())
    }

    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()> {
        let _lock = self.home.lock("store")?;
        let current = current(&self.home)?;
        let key = key_of(&self.id, &current)?;
        let mut entries = current.decrypt(&key)?;
        match value {
            Some(value) => entries.insert(name.to_owned(), Zeroizing::new(value.expose_secret().to_owned())),
            None => entries.remove(name),
        };
        let encrypted = Some(Encrypted::encrypt(current.key, &key, &entries)?);
        StoreFile { id: self.id.clone(), encrypted }.write(&self.home)
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.entries()?.into_keys().collect())
    }
}
