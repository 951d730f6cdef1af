//! The file store's entries: one JSON object under XChaCha20-Poly1305.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::key::{Key, KeySource};

pub(super) type Entries = BTreeMap<String, Zeroizing<String>>;

#[derive(Serialize, Deserialize)]
pub struct Encrypted {
    pub(super) key: KeySource,
    #[serde(with = "hex")]
    nonce: [u8; 24],
    #[serde(with = "hex")]
    ciphertext: Vec<u8>,
}

impl Encrypted {
    pub fn empty(source: KeySource, key: &Key) -> Result<Self> {
        Self::encrypt(source, key, &Entries::new())
    }

    pub fn key_file(&self) -> Option<&Path> {
        match &self.key {
            KeySource::File(path) => Some(path),
            KeySource::Argon2id { .. } => None,
        }
    }

    /// The key, if `passphrase` is the store's passphrase.
    pub fn key_from(&self, passphrase: &SecretString) -> Result<Key> {
        let key = self.key.derive(passphrase)?;
        self.decrypt(&key).ok().context("that is not the store's passphrase (or the store is damaged)")?;
        Ok(key)
    }

    pub(super) fn encrypt(source: KeySource, key: &Key, entries: &Entries) -> Result<Self> {
        // Enough for the longest escapes, since a buffer that grows leaves copies behind.
        let capacity: usize = entries.iter().map(|(name, value)| 6 * (name.len() + value.len() + 2)).sum();
        let mut plaintext = Zeroizing::new(Vec::with_capacity(capacity + 2));
        serde_json::to_writer(&mut *plaintext, entries)?;
        let nonce = crate::crypto::random();
        let payload = Payload { msg: &plaintext, aad: &serde_json::to_vec(&source)? };
        let ciphertext = cipher(key).encrypt(&nonce.into(), payload).ok().context("cannot encrypt the store")?;
        Ok(Self { key: source, nonce, ciphertext })
    }

    pub(super) fn decrypt(&self, key: &Key) -> Result<Entries> {
        let payload = Payload { msg: &self.ciphertext, aad: &serde_json::to_vec(&self.key)? };
        let plaintext = cipher(key).decrypt(&self.nonce.into(), payload).ok().map(Zeroizing::new);
        plaintext.and_then(|plaintext| serde_json::from_slice(&plaintext).ok()).context(
            "the secret store (state/store.json) is damaged, or this is not its key. Restore both from a backup",
        )
    }
}

fn cipher(key: &Key) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(key.expose_secret().into())
}
