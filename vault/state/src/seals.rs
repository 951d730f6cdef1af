//! Seals: proof that the owner confirmed a preset, a wrapped server or a profile exactly as it is.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use policy::EntryId;
use serde::{Deserialize, Serialize};

use crate::audit::{Narrowings, SealChange, SealEffect};
use crate::home::Home;
use crate::keys::Keys;
use crate::staged::{NewFile, ReadGuard, WriteGuard};
use crate::{crypto, files, seal_name};

const FORMAT: u32 = 1;
const FILE: &str = "seals.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Seals {
    seals: BTreeMap<String, Seal>,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    /// The log says which one counts, so restoring the file brings no seal back.
    nonce: String,
    #[serde(with = "hex")]
    tag: Vec<u8>,
}

/// A change of a seal whose files wait for its control record. Nobody can read the seals until it is dropped.
#[must_use]
pub struct StagedSeal {
    change: SealChange,
    _guard: WriteGuard,
}

impl AsRef<SealChange> for StagedSeal {
    fn as_ref(&self) -> &SealChange {
        &self.change
    }
}

pub trait Sealable {
    /// The key of the seal in `seals.json` and in the log.
    fn seal_name(&self) -> String;
    /// Of all that the seal covers.
    fn digest(&self) -> &[u8; 32];
}

impl Seals {
    /// `narrowings` must have been read under the same guard.
    pub fn in_force(guard: &ReadGuard, narrowings: &Narrowings) -> Result<Self> {
        let mut seals = Self::read(&guard.home)?;
        seals.seals.retain(|name, seal| narrowings.nonces.get(name).is_none_or(|nonce| *nonce == seal.nonce));
        Ok(seals)
    }

    pub fn holds(&self, keys: &Keys, subject: &impl Sealable) -> bool {
        let seal = self.seals.get(&subject.seal_name());
        seal.is_some_and(|seal| keys.verifies("seal", &covered(keys, &seal.nonce, subject), &seal.tag))
    }

    /// Whether the owner ever confirmed something of this name, and has not taken that back.
    pub fn has(&self, seal_name: &str) -> bool {
        self.seals.contains_key(seal_name)
    }

    /// The presets that have a seal, whether it still holds or not.
    pub fn preset_names(&self) -> Vec<String> {
        // A guarded server's rules are sealed as a preset, under the name of the server's own seal.
        let names = self.seals.keys().filter_map(|name| seal_name::rules_in(name));
        names.filter(|name| !(seal_name::is_of_server(name) && self.has(name))).map(str::to_owned).collect()
    }

    /// The servers and profiles that have a seal, whether it still holds or not.
    pub fn servers_and_profiles(&self) -> Vec<EntryId> {
        let entries = self.seals.keys().map(|name| EntryId::parse(name));
        entries.filter(|entry| matches!(entry, EntryId::Server(_) | EntryId::Profile(_))).collect()
    }

    /// Whether the file has a seal of this name, be it in force or not. It needs no open store.
    pub fn is_on_file(home: &Home, seal_name: &str) -> Result<bool> {
        Ok(Self::read(home)?.has(seal_name))
    }

    /// The seal is in force once a control record carries the change. Until then the earlier one is.
    pub fn seal(home: &Home, keys: &Keys, subject: &impl Sealable) -> Result<StagedSeal> {
        Self::seal_with(home, keys, subject, None)
    }

    /// `file` takes its place together with the seal.
    pub fn seal_with(home: &Home, keys: &Keys, subject: &impl Sealable, file: Option<&NewFile>) -> Result<StagedSeal> {
        let nonce = crypto::nonce();
        let seal = Seal { tag: keys.tag("seal", &covered(keys, &nonce, subject)), nonce: nonce.clone() };
        Self::stage(home, SealChange { name: subject.seal_name(), effect: SealEffect::Seal(nonce) }, Some(seal), file)
    }

    /// For a narrower version that cannot have the seal. The record names that version, which `file` holds.
    pub fn unseal_with(home: &Home, subject: &impl Sealable, file: &NewFile) -> Result<StagedSeal> {
        let effect = SealEffect::Unsealed(hex::encode(subject.digest()));
        Self::stage(home, SealChange { name: subject.seal_name(), effect }, None, Some(file))
    }

    /// A control record that carries the change destroys the seal, whatever becomes of the file.
    pub fn destroy(home: &Home, seal_name: &str) -> SealChange {
        let remove_from_file = || {
            let _guard = WriteGuard::acquire(home)?;
            files::replace(&home.state(FILE), Self::text_with(home, seal_name, None)?.as_bytes())
        };
        let _ = remove_from_file();
        SealChange::destroying(seal_name)
    }

    fn stage(home: &Home, change: SealChange, seal: Option<Seal>, file: Option<&NewFile>) -> Result<StagedSeal> {
        let guard = WriteGuard::acquire(home)?;
        let seals = NewFile { path: FILE.to_owned(), text: Self::text_with(home, &change.name, seal)? };
        for file in file.into_iter().chain([&seals]) {
            guard.stage(&change.id(), file)?;
        }
        Ok(StagedSeal { change, _guard: guard })
    }

    /// The file's text with one seal replaced or removed.
    fn text_with(home: &Home, name: &str, seal: Option<Seal>) -> Result<String> {
        let mut all = Self::read(home)?;
        match seal {
            Some(seal) => all.seals.insert(name.to_owned(), seal),
            None => all.seals.remove(name),
        };
        files::to_versioned(&all, FORMAT)
    }

    fn read(home: &Home) -> Result<Self> {
        let Some(text) = textfile::read(&home.state(FILE))? else { return Ok(Self::default()) };
        files::from_versioned(&text, FORMAT, "state/seals.json")
            .map_err(|error| anyhow!("{error}, or remove the file and run `mcp-warden preset confirm`"))
    }
}

fn covered<'a>(keys: &'a Keys, nonce: &'a str, subject: &'a impl Sealable) -> [&'a [u8]; 3] {
    [keys.member.id.as_bytes(), nonce.as_bytes(), subject.digest()]
}
