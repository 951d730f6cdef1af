//! Seals: proof that the owner confirmed a preset, a wrapped server or a profile exactly as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use crate::audit::{Narrowings, SealChange};
use crate::home::Home;
use crate::keys::Keys;
use crate::{crypto, files};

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

pub trait Sealable {
    /// From [`preset_seal_name`], [`server_seal_name`] or [`profile_seal_name`].
    fn seal_name(&self) -> String;
    /// Of all that the seal covers.
    fn digest(&self) -> &[u8; 32];
}

pub fn preset_seal_name(name: &str) -> String {
    format!("preset/{name}")
}

pub fn server_seal_name(name: &str) -> String {
    format!("server/{name}")
}

pub fn profile_seal_name(name: &str) -> String {
    format!("profile/{name}")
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

    /// The presets that have a seal, whether it still holds or not.
    pub fn preset_names(&self) -> Vec<String> {
        // A guarded server's rules are sealed as a preset, under the name of the server's own seal.
        let names = self.seals.keys().filter_map(|name| name.strip_prefix("preset/"));
        names.filter(|name| !(name.starts_with("server/") && self.has(name))).map(str::to_owned).collect()
    }

    /// The seal is in force once a control record carries the change.
    pub fn seal(home: &Home, keys: &Keys, subject: &impl Sealable) -> Result<SealChange> {
        let nonce = crypto::nonce();
        let seal = Seal { tag: keys.tag("seal", &covered(keys, &nonce, subject)), nonce: nonce.clone() };
        Self::update(home, subject.seal_name(), Some(seal))?;
        Ok(SealChange { name: subject.seal_name(), nonce: Some(nonce) })
    }

    /// A control record that carries the change destroys the seal, whatever becomes of the file.
    pub fn destroy(home: &Home, seal_name: &str) -> SealChange {
        let _ = Self::update(home, seal_name.to_owned(), None);
        SealChange { name: seal_name.to_owned(), nonce: None }
    }

    fn update(home: &Home, name: String, seal: Option<Seal>) -> Result<()> {
        let _lock = home.lock_within("seals", Duration::from_secs(5))?;
        let mut all = Self::read(home)?;
        match seal {
            Some(seal) => all.seals.insert(name, seal),
            None => all.seals.remove(&name),
        };
        files::replace(&home.state(FILE), files::to_versioned(&all, FORMAT)?.as_bytes())
    }

    fn read(home: &Home) -> Result<Self> {
        let Some(text) = files::read_text(&home.state(FILE))? else { return Ok(Self::default()) };
        files::from_versioned(&text, FORMAT, "state/seals.json")
            .map_err(|error| anyhow!("{error}, or remove the file and run `mcp-warden preset confirm`"))
    }
}

fn covered<'a>(keys: &'a Keys, nonce: &'a str, subject: &'a impl Sealable) -> [&'a [u8]; 3] {
    [keys.member.id.as_bytes(), nonce.as_bytes(), subject.digest()]
}
