//! The file store: all entries as one JSON object under XChaCha20-Poly1305.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use secrecy::{ExposeSecret, ExposeSecretMut, SecretBox, SecretString};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Backend, Record, kernel};
use crate::home::{Home, private_directory};

/// From the user's home.
pub(crate) const USUAL_KEY_DIRECTORY: &str = ".local/state/mcp-warden";

pub(crate) type Key = SecretBox<[u8; 32]>;
type Entries = BTreeMap<String, Zeroizing<String>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Sealed {
    key: KeySource,
    #[serde(with = "hex")]
    nonce: [u8; 24],
    #[serde(with = "hex")]
    ciphertext: Vec<u8>,
}

/// Authenticated with the entries, so that a passphrase store cannot be passed off as one without.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum KeySource {
    Argon2id { salt: String, memory_kib: u32, passes: u32, lanes: u32 },
    File(PathBuf),
}

pub(crate) struct FileStore {
    home: Home,
    key: Key,
}

impl KeySource {
    /// The second setting that RFC 9106 recommends.
    pub fn new_passphrase(passphrase: &SecretString) -> Result<(Self, Key)> {
        let source = Self::Argon2id { salt: crate::nonce(), memory_kib: 64 << 10, passes: 3, lanes: 4 };
        let key = source.derive(passphrase)?;
        Ok((source, key))
    }

    /// Makes the key file, or uses the key that is already in it.
    pub fn new_file(path: &Path) -> Result<(Self, Key)> {
        let path = std::path::absolute(path)?;
        if !path.exists() {
            private_directory(path.parent().unwrap_or(&path))?;
            let write = |mut file: std::fs::File| {
                file.write_all(Zeroizing::new(hex::encode(*Zeroizing::new(crate::random::<32>()))).as_bytes())?;
                file.sync_all()
            };
            let file = std::fs::File::options().write(true).create_new(true).mode(0o600).open(&path);
            file.and_then(write).with_context(|| format!("cannot write the key file {}", path.display()))?;
        }
        let key = read_key_file(&path)?;
        Ok((Self::File(path), key))
    }

    fn derive(&self, passphrase: &SecretString) -> Result<Key> {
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

impl Sealed {
    pub fn empty(source: KeySource, key: &Key) -> Result<Self> {
        Self::encrypt(source, key, &Entries::new())
    }

    pub fn key_file(&self) -> Option<&Path> {
        match &self.key {
            KeySource::File(path) => Some(path),
            KeySource::Argon2id { .. } => None,
        }
    }

    /// The key, if this is the store's passphrase.
    pub fn key_from(&self, passphrase: &SecretString) -> Result<Key> {
        let key = self.key.derive(passphrase)?;
        self.decrypt(&key).ok().context("that is not the store's passphrase (or the store is damaged)")?;
        Ok(key)
    }

    fn encrypt(source: KeySource, key: &Key, entries: &Entries) -> Result<Self> {
        // Room for the longest escapes, since a buffer that grows leaves copies behind.
        let room: usize = entries.iter().map(|(name, value)| 6 * (name.len() + value.len() + 2)).sum();
        let mut plain = Zeroizing::new(Vec::with_capacity(room + 2));
        serde_json::to_writer(&mut *plain, entries)?;
        let nonce = crate::random();
        let payload = Payload { msg: &plain, aad: &serde_json::to_vec(&source)? };
        let ciphertext = cipher(key).encrypt(&nonce.into(), payload).ok().context("cannot encrypt the store")?;
        Ok(Self { key: source, nonce, ciphertext })
    }

    fn decrypt(&self, key: &Key) -> Result<Entries> {
        let payload = Payload { msg: &self.ciphertext, aad: &serde_json::to_vec(&self.key)? };
        let plain = cipher(key).decrypt(&self.nonce.into(), payload).ok().map(Zeroizing::new);
        plain.and_then(|plain| serde_json::from_slice(&plain).ok()).context(
            "the secret store (state/store.json) is damaged, or this is not its key. Restore both from a backup",
        )
    }
}

impl FileStore {
    pub fn open(home: &Home, id: &str, sealed: &Sealed) -> Result<Self> {
        let key = match sealed.key_file() {
            Some(path) => read_key_file(path)?,
            None => kernel::get(id).context("the secret store is closed. Run `mcp-warden store open` in a terminal")?,
        };
        Ok(Self { home: home.clone(), key })
    }

    /// Reads the file afresh, since another process may have replaced it.
    fn current(&self) -> Result<(String, Sealed)> {
        let Record { id, file } = Record::require(&self.home)?;
        Ok((id, file.context("state/store.json no longer holds a file store")?))
    }
}

impl Backend for FileStore {
    fn get(&self, name: &str) -> Result<Option<SecretString>> {
        Ok(self.current()?.1.decrypt(&self.key)?.get(name).map(|value| value.as_str().into()))
    }

    fn set(&self, name: &str, value: Option<&SecretString>) -> Result<()> {
        let _lock = self.home.lock("store")?;
        let (id, sealed) = self.current()?;
        let mut entries = sealed.decrypt(&self.key)?;
        match value {
            Some(value) => entries.insert(name.to_owned(), Zeroizing::new(value.expose_secret().to_owned())),
            None => entries.remove(name),
        };
        Record { id, file: Some(Sealed::encrypt(sealed.key, &self.key, &entries)?) }.write(&self.home)
    }

    fn names(&self) -> Result<Vec<String>> {
        Ok(self.current()?.1.decrypt(&self.key)?.into_keys().collect())
    }
}

pub(crate) use kernel::{forget as close, is_usable as can_stay_open, keep as keep_open};

pub(crate) fn default_key_directory() -> Result<PathBuf> {
    match std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute()) {
        Some(state) => Ok(state.join("mcp-warden")),
        None => Ok(std::env::home_dir().context("HOME is not set")?.join(USUAL_KEY_DIRECTORY)),
    }
}

fn cipher(key: &Key) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(key.expose_secret().into())
}

fn read_key_file(path: &Path) -> Result<Key> {
    let shown = path.display();
    let text = std::fs::read(path).map(Zeroizing::new).with_context(|| {
        format!("cannot read the store's key file {shown}. Restore it, or restart this server if the file is new")
    })?;
    ensure!(
        std::fs::metadata(path)?.mode() & 0o077 == 0,
        "other users can read the store's key. Run: chmod 600 '{shown}'"
    );
    let mut key = Key::default();
    let decoded = hex::decode_to_slice(text.trim_ascii(), key.expose_secret_mut());
    decoded.ok().with_context(|| format!("{shown} is not a key file, which holds 64 hex digits"))?;
    Ok(key)
}
