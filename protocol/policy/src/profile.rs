//! One `[[profile]]`: what a command needs under `exec --confine`, besides what every command gets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// The names of the programs that get this profile unless another is named.
    pub commands: Vec<String>,
    /// Arguments for the programs in `commands`, placed before their own.
    pub args: Vec<String>,
    pub read: Vec<String>,
    pub write: Vec<String>,
    /// Paths that the command can write, and whose contents later run outside the sandbox.
    pub watch: Vec<String>,
    /// Variables to set, unless the user has set them.
    pub env: BTreeMap<String, String>,
    /// Variables to keep although they look like secrets.
    pub pass_env: Vec<String>,
    /// As `--allow-host`.
    pub allow_hosts: Vec<String>,
    pub canonical: String,
}
