//! The store's one internal entry: the MAC key, and what the owner has confirmed. It is in the store
//! so that deleting or restoring a file cannot bring back weaker settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use protocol::config::Settings;
use protocol::desk::SecretCommand;
use ring::hmac;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Backend, Store};
use crate::home;

const ENTRY: &str = "internal/root";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Root {
    key: Zeroizing<String>,
    /// The config directories that may use this store. The first one's owner admits the others.
    pub members: Vec<Member>,
    pub fingerprints: BTreeMap<String, Fingerprint>,
    pub commands: BTreeMap<String, SecretCommand>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Member {
    pub dir: PathBuf,
    pub id: String,
    pub desktop: bool,
    pub settings: Settings,
}

/// Enough to recognise a secret in a prompt or an audit row without reading it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    pub length: usize,
    /// The bytes' sum, which rules out most places cheaply.
    pub sum: u8,
    #[serde(with = "hex")]
    pub tag: Vec<u8>,
}

/// The root entry as one directory sees it.
#[derive(Clone)]
pub(crate) struct Keys {
    mac: hmac::Key,
    pub member: Member,
    pub has_passphrase: bool,
    pub fingerprints: BTreeMap<String, Fingerprint>,
    pub commands: BTreeMap<String, SecretCommand>,
}

impl Root {
    pub fn new(first: Member) -> Self {
        let key = Zeroizing::new(hex::encode(*Zeroizing::new(crate::random::<32>())));
        Self { key, members: vec![first], fingerprints: BTreeMap::new(), commands: BTreeMap::new() }
    }

    pub fn read(backend: &dyn Backend) -> Result<Option<Self>> {
        let text = backend.get(ENTRY)?;
        text.map(|text| home::from_versioned(text.expose_secret(), FORMAT, "the store's entry `internal/root`"))
            .transpose()
    }

    pub fn write(&self, backend: &dyn Backend) -> Result<()> {
        backend.set(ENTRY, Some(&home::to_versioned(self, FORMAT)?.into()))
    }

    pub fn keys(&self, member: &Member, has_passphrase: bool) -> Keys {
        let mac = hmac::Key::new(hmac::HMAC_SHA256, self.key.as_bytes());
        Keys {
            mac,
            member: member.clone(),
            has_passphrase,
            fingerprints: self.fingerprints.clone(),
            commands: self.commands.clone(),
        }
    }
}

impl Store {
    pub fn keys(&self) -> Result<Keys> {
        let (root, index) = self.root()?;
        Ok(root.keys(&root.members[index], self.record.file.as_ref().is_some_and(|sealed| sealed.key_file().is_none())))
    }

    /// Stores or removes a value. A fingerprint says that its secret is there, so it goes first and comes last.
    pub fn put(&self, name: &str, value: Option<&secrecy::SecretString>) -> Result<()> {
        let keys = self.keys()?;
        self.update_root(|root, _| drop(root.fingerprints.remove(name)))?;
        self.backend.set(name, value)?;
        let fingerprint =
            value.map(|value| (name.to_owned(), keys.fingerprint(value.expose_secret().trim().as_bytes())));
        self.update_root(|root, _| {
            root.fingerprints.extend(fingerprint);
            root.commands.remove(name);
        })
    }

    /// A command wins over a stored value, so a kill between these writes loses neither.
    pub fn put_command(&self, name: &str, command: SecretCommand) -> Result<()> {
        self.update_root(|root, _| {
            root.fingerprints.remove(name);
            root.commands.insert(name.to_owned(), command);
        })?;
        self.backend.set(name, None)
    }

    /// `change` gets the root and this directory's place in its members.
    pub fn update_root(&self, change: impl FnOnce(&mut Root, usize)) -> Result<()> {
        let _lock = self.home.lock("root")?;
        let (mut root, index) = self.root()?;
        change(&mut root, index);
        root.write(&*self.backend)
    }

    fn root(&self) -> Result<(Root, usize)> {
        let root =
            Root::read(&*self.backend)?.context("the keychain has lost mcp-warden's entries. Run `mcp-warden init`")?;
        let index = self.place_in(&root).context(
            "the keychain's entries belong to another config directory. Run `mcp-warden init` to ask its owner for them",
        )?;
        Ok((root, index))
    }

    /// A store file lies inside its directory, and so may move with it.
    pub fn place_in(&self, root: &Root) -> Option<usize> {
        let is_ours = |member: &Member| {
            member.id == self.record.id && (self.record.file.is_some() || member.dir == self.home.dir())
        };
        root.members.iter().position(is_ours)
    }
}

impl Keys {
    /// `purpose` keeps a tag made for one use from passing for another.
    pub fn tag(&self, purpose: &str, parts: &[&[u8]]) -> Vec<u8> {
        hmac::sign(&self.mac, &message(purpose, parts)).as_ref().to_vec()
    }

    pub fn verifies(&self, purpose: &str, parts: &[&[u8]], tag: &[u8]) -> bool {
        hmac::verify(&self.mac, &message(purpose, parts), tag).is_ok()
    }

    pub fn fingerprint(&self, secret: &[u8]) -> Fingerprint {
        let sum = secret.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte));
        Fingerprint { length: secret.len(), sum, tag: self.tag("fingerprint", &[secret]) }
    }

    /// Whether there is such a secret, as far as this entry can tell.
    pub fn knows(&self, name: &str) -> bool {
        self.fingerprints.contains_key(name) || self.commands.contains_key(name)
    }

    pub fn settings(&self) -> &Settings {
        &self.member.settings
    }
}

fn message(purpose: &str, parts: &[&[u8]]) -> Vec<u8> {
    [purpose.as_bytes(), &crate::digest(parts)].concat()
}
