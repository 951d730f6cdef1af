//! A guarded server's tools and instructions: as they were pinned, under a seal, and as the server last gave them.

use std::collections::BTreeMap;

use anyhow::Result;
use policy::EntryId;
use protocol::pins::{Observed, Pinned, texts_by_name};
use serde::{Deserialize, Serialize};

use crate::audit::{Control, Decision, Log, Position, Record, SealChange};
use crate::home::Home;
use crate::keys::Keys;
use crate::seals::{Sealable, Seals, StagedSeal};
use crate::server_files::{read, write};
use crate::staged::ReadGuard;
use crate::{crypto, server_files};

/// What a pin covers of each tool, by its name.
pub type Tools = BTreeMap<String, String>;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    #[serde(flatten)]
    pub tools: ToolPins,
    /// `None` until the first greeting, and empty if that had no instructions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "tools")]
pub enum ToolPins {
    /// The owner has confirmed the server, and its first list will be pinned. This is sealed too, or removing the
    /// file would have the next list pinned unseen.
    #[default]
    Awaited,
    Pinned(Tools),
}

/// Anyone could have written it. It is only ever shown to the owner.
#[derive(Serialize, Deserialize)]
struct Seen {
    tools: Tools,
}

#[derive(Serialize, Deserialize)]
struct SeenInstructions {
    instructions: String,
}

struct Sealed<'a> {
    server: &'a str,
    digest: [u8; 32],
}

impl Pins {
    /// `None` if there are none, or their seal does not hold. No tool is offered then.
    pub fn read(home: &Home, server: &str, seals: &Seals, keys: &Keys) -> Result<Option<Self>> {
        Ok(read(home, server, "pinned")?.filter(|pins: &Self| seals.holds(keys, &pins.sealed(server))))
    }

    /// They are in force once a control record carries the change.
    pub fn write(&self, home: &Home, server: &str, keys: &Keys) -> Result<StagedSeal> {
        Seals::seal_with(home, keys, &self.sealed(server), Some(&server_files::to_file(server, "pinned", self)?))
    }

    pub fn remove(home: &Home, server: &str) -> SealChange {
        server_files::remove(home, server, &["pinned", "seen", "instructions"]);
        Seals::destroy(home, &seal_name(server))
    }

    pub fn get(&self, tool: &str) -> Option<&String> {
        match &self.tools {
            ToolPins::Awaited => None,
            ToolPins::Pinned(tools) => tools.get(tool),
        }
    }

    pub fn digest_of_tools(&self) -> [u8; 32] {
        digest_of(&self.tools)
    }

    /// Whether nothing of this kind is pinned yet. An empty list of tools is not pinned, since a fuller one may follow.
    fn awaits(&self, observed: &Observed) -> bool {
        match observed {
            Observed::Tools(tools) => self.tools == ToolPins::Awaited && !tools.is_empty(),
            Observed::Instructions(_) => self.instructions.is_none(),
        }
    }

    fn sealed<'a>(&self, server: &'a str) -> Sealed<'a> {
        Sealed { server, digest: crypto::digest(&[b"tools", server.as_bytes(), &digest_of(self)]) }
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

impl Pinned for Pins {
    fn tool(&self, name: &str) -> Option<&str> {
        self.get(name).map(String::as_str)
    }

    fn instructions(&self) -> Option<&str> {
        self.instructions.as_deref()
    }
}

/// Keeps what a confirmed server says of itself, for the owner to look at, and pins it if it is the first.
/// `entry` is the name of the server's rules, and `pins` are its pins as the caller last read them.
pub fn observe(home: &Home, entry: &str, keys: &Keys, pins: Option<&Pins>, observed: &Observed) -> Result<()> {
    let server = EntryId::from_rules_name(entry);
    match observed {
        Observed::Tools(tools) => note_seen(home, server.name(), &texts_by_name(tools))?,
        Observed::Instructions(text) => note_instructions(home, server.name(), text)?,
    }
    if pins.is_some_and(|pins| pins.awaits(observed)) { pin_first(home, &server, keys, observed) } else { Ok(()) }
}

fn pin_first(home: &Home, server: &EntryId, keys: &Keys, observed: &Observed) -> Result<()> {
    let _one_at_a_time = home.lock("pins")?;
    let log = Log::new(home);
    let guard = ReadGuard::acquire(home)?;
    let seals = Seals::in_force(&guard, &log.narrowings(keys, &Position::default())?)?;
    drop(guard);
    // Another session may have been first.
    let Some(mut pins) = Pins::read(home, server.name(), &seals, keys)?.filter(|pins| pins.awaits(observed)) else {
        return Ok(());
    };
    let (action, summary) = match observed {
        Observed::Tools(tools) => {
            let tools = texts_by_name(tools);
            let summary = format!("the first list is pinned (tools: {})", tools.len());
            pins.tools = ToolPins::Pinned(tools);
            (Control::PinTools, summary)
        }
        Observed::Instructions(text) => {
            pins.instructions = Some(text.clone());
            (Control::PinInstructions, format!("the first instructions are pinned (bytes: {})", text.len()))
        }
    };
    let record = Record::control(action, &server.to_string(), &summary).decided(Decision::Auto);
    log.append(record.with_seal(&pins.write(home, server.name(), keys)?), Some(keys)).map(drop)
}

pub fn last_seen(home: &Home, server: &str) -> Result<Tools> {
    Ok(read(home, server, "seen")?.map(|seen: Seen| seen.tools).unwrap_or_default())
}

fn note_seen(home: &Home, server: &str, tools: &Tools) -> Result<()> {
    if last_seen(home, server).is_ok_and(|seen| seen == *tools) {
        Ok(())
    } else {
        write(home, server, "seen", &Seen { tools: tools.clone() })
    }
}

/// Empty if the server has given none. Anyone could have written them, as the tools that were last seen.
pub fn last_instructions(home: &Home, server: &str) -> Result<String> {
    Ok(read(home, server, "instructions")?.map(|seen: SeenInstructions| seen.instructions).unwrap_or_default())
}

fn note_instructions(home: &Home, server: &str, instructions: &str) -> Result<()> {
    if last_instructions(home, server).is_ok_and(|seen| seen == instructions) {
        return Ok(());
    }
    write(home, server, "instructions", &SeenInstructions { instructions: instructions.to_owned() })
}

fn digest_of(pins: &impl Serialize) -> [u8; 32] {
    crypto::digest(&[&serde_json::to_vec(pins).expect("pins are plain data")])
}

fn seal_name(server: &str) -> String {
    format!("tools/{server}")
}
