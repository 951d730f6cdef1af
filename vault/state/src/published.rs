//! Presets and profiles as they were last confirmed or narrowed, for running vaults, which cannot read the config.
//!
//! These files are not trusted. A reader takes a preset only if its seal holds, or if the log names that version and
//! the version allows no more than the one before.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::staged::NewFile;
use crate::{crypto, files};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "published";

#[derive(Serialize, Deserialize)]
pub struct Published {
    pub name: String,
    /// The canonical forms of the preset and of its bastions.
    pub presets: Vec<String>,
    /// The text of each file that the presets trust, by the path that the config gives.
    pub files: BTreeMap<String, String>,
}

impl Published {
    pub fn read(home: &Home, name: &str) -> Result<Self> {
        let path = home.state(&path_of(name));
        let text = textfile::read(&path)?.context("the preset was not published")?;
        files::from_versioned(&text, FORMAT, &path.display().to_string())
    }

    pub fn to_file(&self) -> Result<NewFile> {
        Ok(NewFile { path: path_of(&self.name), text: files::to_versioned(self, FORMAT)? })
    }

    pub fn remove(home: &Home, name: &str) {
        let _ = std::fs::remove_file(home.state(&path_of(name)));
    }
}

#[derive(Serialize, Deserialize)]
pub struct PublishedProfile {
    pub name: String,
    pub canonical: String,
}

impl PublishedProfile {
    pub fn read(home: &Home, name: &str) -> Result<Self> {
        let path = home.state(&path_of_profile(name));
        let text = textfile::read(&path)?.context("the profile was not published")?;
        files::from_versioned(&text, FORMAT, &path.display().to_string())
    }

    pub fn to_file(&self) -> Result<NewFile> {
        Ok(NewFile { path: path_of_profile(&self.name), text: files::to_versioned(self, FORMAT)? })
    }
}

/// A preset may have any name, so the extra word keeps the two kinds' files apart.
fn path_of_profile(name: &str) -> String {
    format!("{DIRECTORY}/profile-{}.json", hex::encode(&crypto::digest(&[name.as_bytes()])[..16]))
}

fn path_of(name: &str) -> String {
    format!("{DIRECTORY}/{}.json", hex::encode(&crypto::digest(&[name.as_bytes()])[..16]))
}
