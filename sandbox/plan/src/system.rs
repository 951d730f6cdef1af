//! The contents of `system.toml`: what every confined command gets. That file says what each list means.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub read: Vec<String>,
    pub toolchains: Vec<String>,
    pub settings: Vec<String>,
    pub view: InView,
    pub landlock: UnderLandlock,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InView {
    pub read: Vec<String>,
    pub settings: Vec<String>,
    pub scripts: Vec<String>,
    pub caches: Vec<String>,
    pub private: Vec<String>,
    pub sockets: Vec<String>,
    pub unreachable: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UnderLandlock {
    pub read: Vec<String>,
    pub caches: BTreeMap<String, String>,
}

impl System {
    pub fn read() -> Self {
        toml::from_str(include_str!("system.toml")).expect("system.toml is valid")
    }
}
