//! One `[[profile]]`: what a command needs under `exec --confine`, besides what every command gets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// The programs' names that choose it.
    pub commands: Vec<String>,
    /// For those programs, before their own.
    pub args: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// What it can write and runs later, outside.
    pub watch: Vec<String>,
    /// Set unless the user has set them.
    pub env: BTreeMap<String, String>,
    /// Variables to keep although they look like secrets.
    pub pass_env: Vec<String>,
    pub canonical: String,
}
