//! The presets and servers that `exec --preset` has left to the processes inside a run.
//!
//! A process learns its scope in two ways, and gets what both allow. The `exec` above it has a file in `state/`, which
//! holds when the command clears its environment. A variable holds where the ancestors do not show: on macOS, in a PID
//! namespace, and after the run has ended.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use protocol::text::{clip, shell_word, some_of, visible};

use crate::activity::{self, Announced, RunScope};
use crate::home::Home;
use crate::run;

/// Holds a JSON list of names.
pub const VARIABLE: &str = "MCP_WARDEN_SCOPE";

/// A server is named `server/NAME`.
#[derive(Debug, Clone, Default)]
pub enum Scope {
    Only(BTreeSet<String>),
    #[default]
    Everything,
}

impl Scope {
    /// What the variable alone says, for a process that has no config directory.
    pub fn of_the_variable() -> Result<Self> {
        let Some(value) = std::env::var_os(VARIABLE) else { return Ok(Self::Everything) };
        let names = serde_json::from_slice(value.as_encoded_bytes());
        names.map(Self::Only).with_context(|| format!("{VARIABLE} is not as `exec` set it. Start the run again"))
    }

    pub fn of_this_process(home: &Home) -> Result<Self> {
        let mut scope = Self::of_the_variable()?;
        for process in run::lineage() {
            let found = activity::named::<RunScope>(home, &process).context("cannot tell this run's presets")?;
            if let Some(RunScope { names }) = found {
                scope.limit_to(names);
            }
        }
        Ok(scope)
    }

    /// Limits this process and its descendants to `names`, until the announcement is dropped.
    /// `None` where the system does not say who started a process.
    pub fn announce(home: &Home, names: &[String]) -> Result<Option<Announced>> {
        let scope = RunScope { names: names.iter().cloned().collect() };
        run::lineage().first().map(|process| activity::announce(home, process, &scope)).transpose()
    }

    /// `None` for everything.
    pub fn names(&self) -> Option<Vec<String>> {
        match self {
            Self::Everything => None,
            Self::Only(names) => Some(names.iter().cloned().collect()),
        }
    }

    pub fn limit_to(&mut self, names: BTreeSet<String>) {
        match self {
            Self::Everything => *self = Self::Only(names),
            Self::Only(own) => own.retain(|name| names.contains(name)),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Only(names) => names.contains(name),
        }
    }

    pub fn check(&self, name: &str) -> Result<(), String> {
        match self {
            Self::Only(names) if !names.contains(name) => {
                let name = visible(&clip(name, 120));
                Err(format!(
                    "`{name}` is outside this run, which has only: {}. The user can start `mcp-warden exec` again \
                     with --preset {}",
                    some_of(names, 20),
                    shell_word(&name)
                ))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_further_limit_never_widens() {
        let mut scope = Scope::Everything;
        scope.limit_to(["a", "b"].map(String::from).into());
        scope.limit_to(["b", "c"].map(String::from).into());
        assert_eq!(["a", "b", "c"].map(|name| scope.has(name)), [false, true, false]);
        scope.limit_to(["a"].map(String::from).into());
        assert!(scope.check("a").is_err() && scope.check("b").is_err());
    }
}
