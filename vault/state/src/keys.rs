//! The store's root entry as one config directory sees it: the MAC key, and what the owner has confirmed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

use policy::Settings;
use protocol::desk::SecretCommand;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::crypto;

/// A secret with fewer bytes is not looked for by its fingerprint, since it would be found in ordinary words.
const SHORTEST_RECOGNISED: usize = 8;

/// A config directory that may use the store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub dir: PathBuf,
    pub id: String,
    /// Whether this directory's prompts go to the desktop.
    pub desktop: bool,
    pub settings: Settings,
}

/// Enough to recognise a secret in a prompt or an audit row without reading it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    length: usize,
    /// The bytes' sum, which rules out most places cheaply.
    sum: u8,
    #[serde(with = "hex")]
    tag: Vec<u8>,
}

#[derive(Clone)]
pub struct Keys {
    pub(crate) mac: hmac::Key,
    pub member: Member,
    pub has_passphrase: bool,
    pub(crate) fingerprints: BTreeMap<String, Fingerprint>,
    /// The secrets that a command fetches.
    pub commands: BTreeMap<String, SecretCommand>,
}

impl Keys {
    /// A MAC over `parts`. `purpose` keeps a tag that was made for one use from being accepted for another.
    pub fn tag(&self, purpose: &str, parts: &[&[u8]]) -> Vec<u8> {
        hmac::sign(&self.mac, &message(purpose, parts)).as_ref().to_vec()
    }

    pub fn verifies(&self, purpose: &str, parts: &[&[u8]], tag: &[u8]) -> bool {
        hmac::verify(&self.mac, &message(purpose, parts), tag).is_ok()
    }

    pub fn settings(&self) -> &Settings {
        &self.member.settings
    }

    /// Whether there is such a secret, as far as the root entry can tell.
    pub fn has_secret(&self, name: &str) -> bool {
        self.has_fingerprint(name) || self.commands.contains_key(name)
    }

    pub fn has_fingerprint(&self, name: &str) -> bool {
        self.fingerprints.contains_key(name)
    }

    /// The names of the secrets that have a fingerprint.
    pub fn fingerprinted_names(&self) -> impl Iterator<Item = &str> {
        self.fingerprints.keys().map(String::as_str)
    }

    /// A text that changes whenever a chosen secret is stored, changed or removed, and tells nothing else.
    pub fn version_of_secrets(&self, is_chosen: impl Fn(&str) -> bool) -> String {
        let chosen = self.fingerprints.iter().filter(|(name, _)| is_chosen(name));
        let tags: Vec<&[u8]> = chosen.map(|(_, fingerprint)| fingerprint.tag.as_slice()).collect();
        hex::encode(self.tag("version of secrets", &tags))
    }

    pub(crate) fn fingerprint(&self, secret: &[u8]) -> Fingerprint {
        let sum = secret.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
        Fingerprint { length: secret.len(), sum, tag: self.tag("fingerprint", &[secret]) }
    }

    /// Takes the secrets of the chosen names out of `text`, by fingerprint and so without reading a secret.
    /// The result is for the owner only: sent to the agent, it would confirm guesses.
    pub fn scrub_for_owner(&self, text: &str, is_chosen: impl Fn(&str) -> bool) -> String {
        let mut fingerprints = Vec::new();
        for (name, fingerprint) in &self.fingerprints {
            if (SHORTEST_RECOGNISED..=text.len()).contains(&fingerprint.length) && is_chosen(name) {
                fingerprints.push(fingerprint);
            }
        }
        redact::blank_exactly(text, &|view| {
            fingerprints.iter().flat_map(|fingerprint| self.matches_of(fingerprint, view)).collect()
        })
    }

    /// Slides a window over `text`, and computes a MAC only where the sum of the window matches.
    fn matches_of(&self, fingerprint: &Fingerprint, text: &[u8]) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        let mut sum = 0u8;
        for (index, byte) in text.iter().enumerate() {
            sum = sum.wrapping_add(*byte);
            let Some(start) = (index + 1).checked_sub(fingerprint.length) else { continue };
            if sum == fingerprint.sum && self.verifies("fingerprint", &[&text[start..=index]], &fingerprint.tag) {
                matches.push(start..index + 1);
            }
            sum = sum.wrapping_sub(text[start]);
        }
        matches
    }
}

fn message(purpose: &str, parts: &[&[u8]]) -> Vec<u8> {
    [purpose.as_bytes(), &crypto::digest(parts)].concat()
}
