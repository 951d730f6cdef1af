//! `state/store.json`. This file says which store is in use, and holds the entries of a file store.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::encrypted::Encrypted;
use crate::files;
use crate::home::Home;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct StoreFile {
    /// Tells this directory from an earlier directory at the same path.
    pub id: String,
    /// Absent for the keychain.
    #[serde(rename = "file", skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<Encrypted>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StoreKind {
    Keychain,
    Passphrase,
    KeyFile(PathBuf),
}

impl StoreFile {
    pub fn path(home: &Home) -> PathBuf {
        home.state("store.json")
    }

    pub fn read(home: &Home) -> Result<Option<Self>> {
        let path = Self::path(home);
        let Some(text) = textfile::read(&path)? else { return Ok(None) };
        files::from_versioned(&text, FORMAT, &path.display().to_string()).map(Some)
    }

    pub fn require(home: &Home) -> Result<Self> {
        Self::read(home)?
            .context("there is no secret store yet. Run `mcp-warden init`, then `mcp-warden secret add NAME`")
    }

    /// The caller holds the lock `store`, or `init` for a new store. No draft stays behind with a removed secret in it.
    pub fn write(&self, home: &Home) -> Result<()> {
        let text = files::to_versioned(self, FORMAT)?;
        files::replace_exclusively(&Self::path(home), |file| Ok(file.write_all(text.as_bytes())?))
    }

    pub fn kind(&self) -> StoreKind {
        match self.encrypted.as_ref().map(Encrypted::key_file) {
            None => StoreKind::Keychain,
            Some(None) => StoreKind::Passphrase,
            Some(Some(path)) => StoreKind::KeyFile(path.to_owned()),
        }
    }
}

/// `None` if no store has been chosen yet.
pub fn store_kind(home: &Home) -> Result<Option<StoreKind>> {
    Ok(StoreFile::read(home)?.as_ref().map(StoreFile::kind))
}
