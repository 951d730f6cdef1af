//! `system.toml`, and the paths that it and the profiles spell with `~` or a variable.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::environment::Environment;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub settings: Vec<SettingsFiles>,
    pub watch: Vec<String>,
    pub may_hold_keys: Vec<String>,
    /// A variable, and its directory's name.
    pub caches: BTreeMap<String, String>,
    pub protected: Vec<ProtectedGroup>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsFiles {
    pub paths: Vec<String>,
    pub variable: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProtectedGroup {
    pub reason: String,
    #[serde(default)]
    pub can_be_read: bool,
    pub paths: Vec<String>,
}

impl System {
    pub fn read() -> Self {
        toml::from_str(include_str!("system.toml")).expect("system.toml is valid")
    }
}

/// `None` if it starts with a variable that is not set to an absolute path.
pub fn expand(spelled: &str, environment: &Environment) -> Option<PathBuf> {
    let (first, rest) = spelled.split_once('/').unwrap_or((spelled, ""));
    let variable = match first.strip_prefix('$') {
        Some(name) => name,
        None if first == "~" => "HOME",
        None => return Some(spelled.into()),
    };
    let start = Path::new(environment.text(variable)?);
    start.is_absolute().then(|| start.join(rest).components().collect())
}

pub fn expand_all(spelled: &[String], environment: &Environment) -> Vec<PathBuf> {
    spelled.iter().filter_map(|path| expand(path, environment)).collect()
}
