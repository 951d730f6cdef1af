//! The contents of `system.toml`: what every confined command gets.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// For each variable, the name of the cache directory that it is pointed at.
    pub caches: BTreeMap<String, String>,
}

impl System {
    pub fn read() -> Self {
        toml::from_str(include_str!("system.toml")).expect("system.toml is valid")
    }
}
