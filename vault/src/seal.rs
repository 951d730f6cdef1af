//! Seals: proof that the owner agreed to a preset exactly as it is.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::audit::Narrowings;
use crate::home::{self, Home};
use crate::store::Keys;

const FORMAT: u32 = 1;
const FILE: &str = "seals.json";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Seals {
    seals: BTreeMap<String, Seal>,
}

#[derive(Serialize, Deserialize)]
struct Seal {
    /// The log names this when the seal is destroyed, so restoring the file does not bring it back.
    nonce: String,
    #[serde(with = "hex")]
    tag: Vec<u8>,
}

/// Something that can be sealed.
pub(crate) trait Sealable {
    /// Such as `preset/NAME`.
    fn seal_name(&self) -> String;
    fn digest(&self) -> &[u8; 32];
}

pub(crate) fn preset_seal_name(name: &str) -> String {
    format!("preset/{name}")
}

impl Sealable for crate::catalog::Entry {
    fn seal_name(&self) -> String {
        preset_seal_name(self.preset.name())
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

impl Seals {
    pub fn in_force(home: &Home, narrowings: &Narrowings) -> Result<Self> {
        let mut seals = Self::read(home)?;
        seals.seals.retain(|_, seal| !narrowings.destroyed.contains(&seal.nonce));
        Ok(seals)
    }

    pub fn holds(&self, keys: &Keys, subject: &impl Sealable) -> bool {
        let seal = self.seals.get(&subject.seal_name());
        seal.is_some_and(|seal| keys.verifies("seal", &covered(keys, &seal.nonce, subject), &seal.tag))
    }

    /// Returns the nonce of the seal that this replaces, for the log to destroy.
    pub fn seal(home: &Home, keys: &Keys, subject: &impl Sealable) -> Result<Option<String>> {
        let nonce = hex::encode(crate::random::<16>());
        let seal = Seal { tag: keys.tag("seal", &covered(keys, &nonce, subject)), nonce };
        Self::update(home, |seals| seals.insert(subject.seal_name(), seal))
    }

    /// Returns the seal's nonce, for the log to destroy.
    pub fn remove(home: &Home, seal_name: &str) -> Result<Option<String>> {
        Self::update(home, |seals| seals.remove(seal_name))
    }

    fn update(home: &Home, change: impl FnOnce(&mut BTreeMap<String, Seal>) -> Option<Seal>) -> Result<Option<String>> {
        let _lock = home.lock("seals")?;
        let mut seals = Self::read(home)?;
        let old = change(&mut seals.seals);
        home::replace(&home.state(FILE), home::to_versioned(&seals, FORMAT)?.as_bytes())?;
        Ok(old.map(|seal| seal.nonce))
    }

    fn read(home: &Home) -> Result<Self> {
        let Some(text) = home::read_text(&home.state(FILE))? else { return Ok(Self::default()) };
        home::from_versioned(&text, FORMAT, "state/seals.json")
            .map_err(|error| anyhow::anyhow!("{error}, or remove the file and run `mcp-warden preset confirm`"))
    }
}

fn covered<'a>(keys: &'a Keys, nonce: &'a str, subject: &'a impl Sealable) -> [&'a [u8]; 3] {
    [keys.member.id.as_bytes(), nonce.as_bytes(), subject.digest()]
}
