//! The store's one internal entry: the MAC key, and what the owner has confirmed. These are in the store
//! so that deleting or restoring a file cannot bring back weaker settings.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use protocol::desk::SecretCommand;
use ring::hmac;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::backend::Backend;
use crate::keys::{Fingerprint, Keys, Member};
use crate::{crypto, files};

const ENTRY: &str = "internal/root";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Root {
    key: Zeroizing<String>,
    /// The config directories that may use this store. The first directory's owner admits the others.
    pub members: Vec<Member>,
    pub(super) fingerprints: BTreeMap<String, Fingerprint>,
    pub(super) commands: BTreeMap<String, SecretCommand>,
    /// The secrets that `import` took out of the user's files, so that the store has their only copy.
    #[serde(default)]
    pub(super) imported: BTreeSet<String>,
    /// The ids of members whose `init` has not yet given their log its first record.
    #[serde(default)]
    unfinished: BTreeSet<String>,
}

impl Root {
    pub fn new(first: Member) -> Self {
        let key = Zeroizing::new(hex::encode(*Zeroizing::new(crypto::random::<32>())));
        Self {
            key,
            unfinished: BTreeSet::from([first.id.clone()]),
            members: vec![first],
            fingerprints: BTreeMap::new(),
            commands: BTreeMap::new(),
            imported: BTreeSet::new(),
        }
    }

    /// Adds a directory, in place of an earlier directory at the same path.
    pub fn admit(&mut self, member: Member) {
        self.members.retain(|other| other.dir != member.dir);
        self.unfinished.insert(member.id.clone());
        self.members.push(member);
    }

    pub fn is_init_unfinished(&self, id: &str) -> bool {
        self.unfinished.contains(id)
    }

    pub(super) fn finish_init(&mut self, id: &str) {
        self.unfinished.remove(id);
    }

    pub fn read(backend: &dyn Backend) -> Result<Option<Self>> {
        let Some(text) = backend.get(ENTRY)? else { return Ok(None) };
        files::from_versioned(text.expose_secret(), FORMAT, "the store's entry `internal/root`").map(Some)
    }

    pub fn write(&self, backend: &dyn Backend) -> Result<()> {
        backend.set(ENTRY, Some(&files::to_versioned(self, FORMAT)?.into()))
    }

    /// The keys as `member` sees them. The caller sets `has_passphrase` if the store has a passphrase.
    pub fn keys(&self, member: &Member) -> Keys {
        Keys {
            mac: hmac::Key::new(hmac::HMAC_SHA256, self.key.as_bytes()),
            member: member.clone(),
            has_passphrase: false,
            fingerprints: self.fingerprints.clone(),
            commands: self.commands.clone(),
        }
    }
}
