//! Where secrets rest. `state/store.json` says which store is in use, and for the file store it is the store.

pub(crate) mod file;
mod kernel;
pub(crate) mod keychain;
mod one_line;
pub(crate) mod original;
mod root;

use std::path::PathBuf;

use anyhow::{Context, Result};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

pub(crate) use self::root::{Keys, Member, Root};
use crate::home::{self, Home};

const FORMAT: u32 = 1;

pub(crate) trait Backend: Send {
    fn get(&self, name: &str) -> Result<Option<SecretString>>;
    /// `None` removes the entry.
    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()>;
    fn names(&self) -> Result<Vec<String>>;
    /// Entries that version 0.7.0 wrote in a form that can ruin a keyring. Setting one again mends it.
    fn harmful_entries(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    /// Tells this directory from an earlier one at the same path.
    pub id: String,
    /// Absent for the keychain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<file::Sealed>,
}

impl Record {
    pub fn path(home: &Home) -> PathBuf {
        home.state("store.json")
    }

    pub fn read(home: &Home) -> Result<Option<Self>> {
        let path = Self::path(home);
        home::read_text(&path)?.map(|text| home::from_versioned(&text, FORMAT, &path.display().to_string())).transpose()
    }

    pub fn require(home: &Home) -> Result<Self> {
        Self::read(home)?
            .context("there is no secret store yet. Run `mcp-warden init`, then `mcp-warden secret add NAME`")
    }

    pub fn write(&self, home: &Home) -> Result<()> {
        home::replace(&Self::path(home), home::to_versioned(self, FORMAT)?.as_bytes())
    }
}

/// An open store. Its calls block.
pub(crate) struct Store {
    pub home: Home,
    pub record: Record,
    pub backend: Box<dyn Backend>,
}

impl Store {
    pub fn open(home: &Home) -> Result<Self> {
        let record = Record::require(home)?;
        let backend: Box<dyn Backend> = match &record.file {
            Some(sealed) => Box::new(file::FileStore::open(home, &record.id, sealed)?),
            None => Box::new(keychain::Keychain::connect()?),
        };
        Ok(Self { home: home.clone(), record, backend })
    }

    pub fn secret(&self, name: &str) -> Result<SecretString> {
        self.backend.get(name)?.with_context(|| protocol::config::missing_secret(name))
    }

    /// Whether there is such a secret, without reading it.
    pub fn holds(&self, keys: &Keys, name: &str) -> Result<bool> {
        Ok(keys.knows(name) || self.backend.names()?.iter().any(|stored| stored == name))
    }
}
