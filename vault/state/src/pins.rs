//! A guarded server's tools: as they were pinned, under a seal, and as the server last listed them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::audit::SealChange;
use crate::home::Home;
use crate::keys::Keys;
use crate::seals::{Sealable, Seals};
use crate::{crypto, files};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "tools";

/// What a pin covers of each tool, by its name.
pub type Tools = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "tools")]
pub enum Pins {
    /// The owner has confirmed the server, and its first list will be pinned. This is sealed too, or removing the
    /// file would have the next list pinned unseen.
    Awaited,
    Pinned(Tools),
}

/// Anyone could have written it. It is only ever shown to the owner.
#[derive(Serialize, Deserialize)]
struct Seen {
    tools: Tools,
}

struct Sealed<'a> {
    server: &'a str,
    digest: [u8; 32],
}

impl Pins {
    /// `None` if there are none, or their seal does not hold. No tool is offered then.
    pub fn read(home: &Home, server: &str, seals: &Seals, keys: &Keys) -> Option<Self> {
        read(home, server, "pinned").filter(|pins: &Self| seals.holds(keys, &pins.sealed(server)))
    }

    /// They are in force once a control record carries the change.
    pub fn write(&self, home: &Home, server: &str, keys: &Keys) -> Result<SealChange> {
        write(home, server, "pinned", self)?;
        Seals::seal(home, keys, &self.sealed(server))
    }

    pub fn remove(home: &Home, server: &str) -> SealChange {
        for what in ["pinned", "seen"] {
            let _ = std::fs::remove_file(path_of(home, server, what));
        }
        Seals::destroy(home, &seal_name(server))
    }

    pub fn get(&self, tool: &str) -> Option<&String> {
        match self {
            Self::Awaited => None,
            Self::Pinned(tools) => tools.get(tool),
        }
    }

    pub fn digest(&self) -> [u8; 32] {
        crypto::digest(&[&serde_json::to_vec(self).expect("pins are plain data")])
    }

    fn sealed<'a>(&self, server: &'a str) -> Sealed<'a> {
        Sealed { server, digest: crypto::digest(&[b"tools", server.as_bytes(), &self.digest()]) }
    }
}

impl Sealable for Sealed<'_> {
    fn seal_name(&self) -> String {
        seal_name(self.server)
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

pub fn last_seen(home: &Home, server: &str) -> Tools {
    read(home, server, "seen").map(|seen: Seen| seen.tools).unwrap_or_default()
}

pub fn note_seen(home: &Home, server: &str, tools: &Tools) -> Result<()> {
    if last_seen(home, server) == *tools { Ok(()) } else { write(home, server, "seen", &Seen { tools: tools.clone() }) }
}

fn read<T: DeserializeOwned>(home: &Home, server: &str, what: &str) -> Option<T> {
    files::from_versioned(&files::read_text(&path_of(home, server, what)).ok()??, FORMAT, what).ok()
}

fn write(home: &Home, server: &str, what: &str, value: &impl Serialize) -> Result<()> {
    files::private_directory(&home.state(DIRECTORY))?;
    files::replace(&path_of(home, server, what), files::to_versioned(value, FORMAT)?.as_bytes())
}

fn seal_name(server: &str) -> String {
    format!("tools/{server}")
}

/// By a digest, since some file systems take two names that differ in case for one.
fn path_of(home: &Home, server: &str, what: &str) -> PathBuf {
    home.state(DIRECTORY).join(format!("{}.{what}.json", hex::encode(&crypto::digest(&[server.as_bytes()])[..16])))
}
