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
    /// The log says which one counts, so restoring the file brings no seal back.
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

    /// Returns the `detail` for the control record that brings the seal into force.
    pub fn seal(home: &Home, keys: &Keys, subject: &impl Sealable) -> Result<String> {
        let nonce = crate::nonce();
        let detail = format!("{nonce} {}", subject.seal_name());
        let seal = Seal { tag: keys.tag("seal", &covered(keys, &nonce, subject)), nonce };
        Self::update(home, |seals| seals.insert(subject.seal_name(), seal)).map(|()| detail)
    }

    /// Returns the `detail` for the control record that destroys the seal, whatever becomes of the file.
    pub fn remove(home: &Home, seal_name: &str) -> String {
        let _ = Self::update(home, |seals| seals.remove(seal_name));
        format!(" {seal_name}")
    }

    fn update(home: &Home, change: impl FnOnce(&mut BTreeMap<String, Seal>) -> Option<Seal>) -> Result<()> {
        let _lock = home.lock_within("seals", std::time::Duration::from_secs(5))?;
        let mut seals = Self::read(home)?;
        change(&mut seals.seals);
        home::replace(&home.state(FILE), home::to_versioned(&seals, FORMAT)?.as_bytes())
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
