//! The file store.

use anyhow::{Context, Result};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::backend::Backend;
use super::encrypted::Encrypted;
use super::kernel;
use super::key::{Key, KeySource, read_key_file};
use super::store_file::StoreFile;
use crate::home::Home;

pub(crate) struct FileStore {
    home: Home,
    id: String,
    key: Key,
}

impl FileStore {
    pub fn open(home: &Home, id: &str, encrypted: &Encrypted) -> Result<Self> {
        let key = match encrypted.key_file() {
            Some(path) => read_key_file(path)?,
            None => kernel::get(id).context("the secret store is closed. Run `mcp-warden store open` in a terminal")?,
        };
        Ok(Self { home: home.clone(), id: id.to_owned(), key })
    }

    /// Reads the file afresh, since another process may have replaced it.
    fn current(&self) -> Result<Encrypted> {
        StoreFile::require(&self.home)?.encrypted.context("state/store.json no longer holds a file store")
    }
}

/// Encrypts the store anew. After a kill at any step, the old passphrase or the new one opens it.
pub fn change_passphrase(home: &Home, old_key: &Key, new: &SecretString) -> Result<()> {
    let (source, new_key) = KeySource::new_passphrase(new)?;
    let _lock = home.lock("store")?;
    let StoreFile { id, encrypted } = StoreFile::require(home)?;
    let entries = encrypted.context("state/store.json no longer holds a file store")?.decrypt(old_key)?;
    let encrypted = Some(Encrypted::encrypt(source, &new_key, &entries)?);
    // Closed meanwhile, since the old key beside the new file would look like damage.
    kernel::forget(&id)?;
    StoreFile { id: id.clone(), encrypted }.write(home)?;
    kernel::keep(&id, &new_key)
}

impl Backend for FileStore {
    fn get(&self, name: &str) -> Result<Option<SecretString>> {
        Ok(self.current()?.decrypt(&self.key)?.get(name).map(|value| value.as_str().into()))
    }

    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()> {
        let _lock = self.home.lock("store")?;
        let current = self.current()?;
        let mut entries = current.decrypt(&self.key)?;
        match value {
            Some(value) => entries.insert(name.to_owned(), Zeroizing::new(value.expose_secret().to_owned())),
            None => entries.remove(name),
        };
        let encrypted = Some(Encrypted::encrypt(current.key, &self.key, &entries)?);
        StoreFile { id: self.id.clone(), encrypted }.write(&self.home)
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.current()?.decrypt(&self.key)?.into_keys().collect())
    }
}
