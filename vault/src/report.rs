//! The answers that read no secret and send nothing: the list of presets, and the status.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use protocol::{listing, policy};
use serde_json::{Value, json};

use crate::catalog::Entry;
use crate::notice::{self, Running, Waiting};
use crate::standing::{Standing, Vault};

pub(crate) fn status(vault: &Vault) -> Result<Value> {
    let (servers, waiting) = (notice::alive::<Running>(&vault.home), notice::alive::<Waiting>(&vault.home));
    Ok(json!({"lock": vault.log.lock(None)?, "sessions": servers.len(), "waiting_calls": waiting.len()}))
}

/// A closed store is listed as each preset's problem.
pub(crate) async fn presets(vault: &Vault, standing: Result<Arc<Standing>>) -> Value {
    let entries = &vault.catalog.entries;
    let names = entries.iter().flat_map(|entry| entry.preset.secrets()).collect();
    let missing = match &standing {
        Ok(standing) => vault.missing_secrets(standing, names).await.map_err(|error| format!("{error:#}")),
        Err(error) => Err(format!("{error:#}")),
    };
    let problem = |entry: &Entry| match &missing {
        Ok(missing) => {
            let own = missing.iter().find(|(name, _)| entry.preset.secrets().contains(&name.as_str()));
            own.map(|(_, cure)| cure.clone())
        }
        Err(problem) => Some(problem.clone()),
    };
    let is_sealed = |entry: &Entry| standing.as_ref().is_ok_and(|standing| standing.is_sealed(entry));
    let is_current = |entry: &Entry| {
        entry.preset.rules.check_expiry(Timestamp::now()).is_ok()
            && !standing.as_ref().is_ok_and(|standing| standing.is_withdrawn(entry))
    };
    let tools = policy::exposed_tools(entries.iter().map(|entry| &entry.preset.rules));
    let current = entries.iter().filter(|entry| is_current(entry));
    let listed = current.map(|entry| listing::entry(&entry.preset, is_sealed(entry), problem(entry), &tools));
    listing::result(listed.collect(), &vault.catalog.disabled)
}
