//! What earlier runs have found in the same trees, so that only changed files are read again. It has no key in it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sandbox::view::any_path;
use serde::{Deserialize, Serialize};

use crate::index::{Time, replace_file};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// Stands for what decides what counts as a key in any file: this release and the stored secrets.
    pub rules: String,
    /// The presets' variables, under whose names any value in a file of keys is a key.
    pub variables: Vec<String>,
    /// Every file that was changed in any way before this has been read, under the same rules. The default, if none has.
    pub searched: Time,
    pub holding: BTreeSet<Candidate>,
    /// The files of which the owner has been told that git has their keys.
    pub told: BTreeSet<String>,
}

/// A file that may hold a key.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Candidate {
    #[serde(with = "any_path")]
    pub path: PathBuf,
    /// Its own path, or that of a link to it. The name tells whether keys are guessed, and in which format.
    #[serde(with = "any_path")]
    pub known_as: PathBuf,
}

impl From<PathBuf> for Candidate {
    fn from(path: PathBuf) -> Self {
        Self { known_as: path.clone(), path }
    }
}

impl Memory {
    /// With no file, or a damaged one, every file is read again.
    pub fn read(file: Option<&Path>) -> Self {
        file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).unwrap_or_default()
    }

    /// If it fails, the next run only reads more files.
    pub fn write(&self, file: Option<&Path>) {
        if let (Some(file), Ok(json)) = (file, serde_json::to_vec(self)) {
            let _ = replace_file(file, &json);
        }
    }
}
