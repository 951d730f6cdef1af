//! How a local server may be started: the directories and variables that the owner has confirmed, under a seal.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::audit::SealChange;
use crate::home::Home;
use crate::keys::Keys;
use crate::seals::{Sealable, Seals, StagedSeal};
use crate::{crypto, server_files};

const CONFIRMED: &str = "starts";
const REFUSED: &str = "refused";
const IMPORTING: &str = "importing";
const PROJECTS: &str = "projects";

/// What a server gets from whoever starts it, and could be steered by. The default is a start that takes nothing from
/// its starter.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub directory: Option<String>,
    pub variables: BTreeMap<String, Variable>,
}

/// A variable's value, with no key in it. A seal covers both fields, so the text that the owner was shown belongs to
/// the value that is accepted.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// The value, with any key taken out.
    pub shown: String,
    /// A MAC of the whole value.
    #[serde(with = "hex")]
    pub tag: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Confirmed {
    starts: Vec<Start>,
}

#[derive(Default, Serialize, Deserialize)]
struct Projects {
    projects: BTreeSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Importing {}

struct Sealed<'a> {
    server: &'a str,
    digest: [u8; 32],
}

/// The starts that were confirmed for this version of the entry. `None` if no start was ever confirmed.
pub fn confirmed(
    home: &Home,
    server: &str,
    entry: &impl Sealable,
    seals: &Seals,
    keys: &Keys,
) -> Result<Option<Vec<Start>>> {
    if !seals.has(&seal_name(server)) {
        return Ok(None);
    }
    let confirmed = server_files::read::<Confirmed>(home, server, CONFIRMED)?;
    let confirmed = confirmed.filter(|confirmed| seals.holds(keys, &confirmed.sealed(server, entry)));
    Ok(Some(confirmed.map(|confirmed| confirmed.starts).unwrap_or_default()))
}

/// Stages a seal over `starts`, which are in force once a control record carries the change.
pub fn seal(home: &Home, server: &str, entry: &impl Sealable, starts: Vec<Start>, keys: &Keys) -> Result<StagedSeal> {
    let confirmed = Confirmed { starts };
    let file = server_files::to_file(server, CONFIRMED, &confirmed)?;
    Seals::seal_with(home, keys, &confirmed.sealed(server, entry), Some(&file))
}

/// Removes the server's files and destroys the seal over its starts. `None` if there was no seal.
pub fn remove(home: &Home, server: &str, seals: &Seals) -> Option<SealChange> {
    server_files::remove(home, server, &[CONFIRMED, REFUSED, PROJECTS, IMPORTING]);
    seals.has(&seal_name(server)).then(|| Seals::destroy(home, &seal_name(server)))
}

/// Leaves a start for `server confirm`, which runs in another directory and with other variables than the client.
pub fn note_refused(home: &Home, server: &str, start: &Start) -> Result<()> {
    server_files::write(home, server, REFUSED, start)
}

/// Anyone could have written this file, so the start counts only once the owner has seen it.
pub fn last_refused(home: &Home, server: &str) -> Option<Start> {
    server_files::read(home, server, REFUSED).ok()?
}

pub fn forget_refused(home: &Home, server: &str) {
    server_files::remove(home, server, &[REFUSED]);
}

/// The projects in which a client's entry for the server was seen. The list only says where to look.
pub fn projects(home: &Home, server: &str) -> BTreeSet<PathBuf> {
    server_files::read::<Projects>(home, server, PROJECTS).ok().flatten().unwrap_or_default().projects
}

pub fn note_project(home: &Home, server: &str, project: &Path) -> Result<()> {
    let mut projects = projects(home, server);
    if !projects.insert(project.to_owned()) {
        return Ok(());
    }
    server_files::write(home, server, PROJECTS, &Projects { projects })
}

/// `import` confirms a server's starts once the client's entry runs the server. After a kill, this note
/// lets the next `import` confirm them.
pub fn note_importing(home: &Home, server: &str) -> Result<()> {
    server_files::write(home, server, IMPORTING, &Importing {})
}

pub fn is_importing(home: &Home, server: &str) -> Result<bool> {
    Ok(server_files::read::<Importing>(home, server, IMPORTING)?.is_some())
}

pub fn forget_importing(home: &Home, server: &str) {
    server_files::remove(home, server, &[IMPORTING]);
}

impl Confirmed {
    fn sealed<'a>(&self, server: &'a str, entry: &impl Sealable) -> Sealed<'a> {
        let starts = serde_json::to_vec(self).expect("starts are plain data");
        Sealed { server, digest: crypto::digest(&[b"starts", server.as_bytes(), entry.digest(), &starts]) }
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

fn seal_name(server: &str) -> String {
    format!("starts/{server}")
}
