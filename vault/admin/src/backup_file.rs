//! A backup's file: one JSON object, encrypted to a passphrase in the `age` format.

use std::collections::BTreeMap;

use age::DecryptError;
use anyhow::{Context, Result, anyhow};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use state::files::{from_versioned, to_versioned};
use zeroize::Zeroizing;

const FORMAT: u32 = 1;
/// The scrypt work factors of the `age` program. The library's defaults depend on how fast each machine is.
const WORK_FACTOR: u8 = 18;
const HIGHEST_WORK_FACTOR: u8 = 22;

/// A backup holds no seal and no key of the store, so a restored preset is unconfirmed.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    /// The text of config.toml.
    pub config: String,
    /// The certificates and host keys that lie in the config directory, by their paths from there.
    pub files: BTreeMap<String, String>,
    pub(crate) secrets: BTreeMap<String, Zeroizing<String>>,
    /// The words of each command that fetches a secret. Its environment is left out, as that belongs to one machine.
    pub commands: BTreeMap<String, Vec<String>>,
}

impl Backup {
    pub(crate) fn encrypt(&self, passphrase: SecretString) -> Result<Vec<u8>> {
        let mut recipient = age::scrypt::Recipient::new(passphrase);
        recipient.set_work_factor(WORK_FACTOR);
        let plain = Zeroizing::new(to_versioned(self, FORMAT)?);
        age::encrypt(&recipient, plain.as_bytes()).context("cannot encrypt the backup")
    }

    pub fn decrypt(encrypted: &[u8], passphrase: SecretString) -> Result<Self> {
        let mut identity = age::scrypt::Identity::new(passphrase);
        identity.set_max_work_factor(HIGHEST_WORK_FACTOR);
        let plain = Zeroizing::new(age::decrypt(&identity, encrypted).map_err(|error| match error {
            DecryptError::DecryptionFailed | DecryptError::KeyDecryptionFailed => {
                anyhow!("that is not the backup's passphrase")
            }
            _ => anyhow!("this is not a file that `mcp-warden backup` wrote, or it is damaged. Copy it again"),
        })?);
        from_versioned(std::str::from_utf8(&plain).unwrap_or_default(), FORMAT, "what the file holds")
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secrets.keys().map(String::as_str)
    }
}
