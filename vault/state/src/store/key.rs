//! The file store's key, which comes from a passphrase or a key file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Algorithm, Argon2, Params, Version};
use secrecy::{ExposeSecret, ExposeSecretMut, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::crypto;
use crate::files::{self, private_directory};

/// Relative to the user's home.
pub const USUAL_KEY_DIRECTORY: &str = ".local/state/mcp-warden";

pub type Key = SecretBox<[u8; 32]>;

/// Authenticated with the entries, so that a passphrase store cannot be passed off as a store with a key file.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeySource {
    Argon2id { salt: String, memory_kib: u32, passes: u32, lanes: u32 },
    File(PathBuf),
}

impl KeySource {
    /// The second setting that RFC 9106 recommends.
    pub fn new_passphrase(passphrase: &SecretString) -> Result<(Self, Key)> {
        let source = Self::Argon2id { salt: crypto::nonce(), memory_kib: 64 << 10, passes: 3, lanes: 4 };
        let key = source.derive(passphrase)?;
        Ok((source, key))
    }

    /// Makes the key file, or uses the key that is already in it.
    pub fn new_file(path: &Path) -> Result<(Self, Key)> {
        let path = std::path::absolute(path)?;
        private_directory(path.parent().unwrap_or(&path))?;
        let new_key = Zeroizing::new(hex::encode(*Zeroizing::new(crypto::random::<32>())));
        files::create(&path, new_key.as_bytes()).context("cannot make the key file")?;
        let key = read_key_file(&path)?;
        Ok((Self::File(path), key))
    }

    pub(super) fn derive(&self, passphrase: &SecretString) -> Result<Key> {
        let Self::Argon2id { salt, memory_kib, passes, lanes } = self else {
            anyhow::bail!("this store has a key file, and no passphrase");
        };
        let damaged = |_| anyhow!("the store's key settings are damaged. Restore store.json from a backup");
        let params = Params::new((*memory_kib).min(4 << 20), *passes, *lanes, None).map_err(damaged)?;
        let mut key = Key::default();
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into(passphrase.expose_secret().as_bytes(), salt.as_bytes(), key.expose_secret_mut())
            .map_err(damaged)?;
        Ok(key)
    }
}

pub fn default_key_directory() -> Result<PathBuf> {
    match std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute()) {
        Some(state) => Ok(state.join("mcp-warden")),
        None => Ok(std::env::home_dir().context("HOME is not set")?.join(USUAL_KEY_DIRECTORY)),
    }
}

pub(super) fn read_key_file(path: &Path) -> Result<Key> {
    let shown = path.display();
    let bytes = std::fs::read(path).map(Zeroizing::new).with_context(|| {
        format!("cannot read the store's key file {shown}. Restore it, or restart this server if the file is new")
    })?;
    ensure!(
        std::fs::metadata(path)?.mode() & 0o077 == 0,
        "other users can read the store's key. Run: chmod 600 '{shown}'"
    );
    let text = Zeroizing::new(textfile::decode(&bytes).lossy());
    let mut key = Key::default();
    let decoded = hex::decode_to_slice(text.trim_ascii(), key.expose_secret_mut());
    decoded.ok().with_context(|| format!("{shown} is not a key file, which holds 64 hex digits"))?;
    Ok(key)
}
