//! The answers that read no secret and send nothing: the list of presets, and the status.

use std::sync::Arc;

use anyhow::Result;
use config::{Seal, listing};
use jiff::Timestamp;
use protocol::json::Json;
use redact::{Redacted, Redactor};
use serde_json::{Value, json};
use state::activity::{self, RunningSession, WaitingPrompt};

use crate::process::vault::Vault;
use crate::rules::loaded_preset::LoadedPreset;
use crate::rules::snapshot::Snapshot;
use crate::session::state::Session;

pub(crate) fn status(vault: &Vault) -> Result<Redacted> {
    Ok(holds_no_secret(&json!({
        "lock": vault.log.lock(None)?,
        "sessions": activity::alive::<RunningSession>(&vault.home)?.len(),
        "waiting_calls": activity::alive::<WaitingPrompt>(&vault.home)?.len(),
    })))
}

/// A closed store is listed as each preset's problem.
pub(crate) async fn presets(session: &Session, snapshot: Result<Arc<Snapshot>>) -> Redacted {
    let (vault, scope) = (&session.vault, &session.scope);
    let catalog = vault.catalog();
    let secrets = scope.entries(&catalog).flat_map(|loaded| loaded.preset.secrets()).collect();
    let missing = match &snapshot {
        Ok(snapshot) => vault.missing_secrets(snapshot, secrets).await.map_err(|error| format!("{error:#}")),
        Err(error) => Err(format!("{error:#}")),
    };
    let snapshot = snapshot.ok();
    let tools = policy::exposed_tools(scope.entries(&catalog).map(|loaded| &loaded.preset.rules));
    let mut listed = Vec::new();
    for loaded in scope.entries(&catalog) {
        let has_expired = loaded.preset.rules.check_expiry(Timestamp::now()).is_err();
        if has_expired || snapshot.as_ref().is_some_and(|snapshot| snapshot.check_in_force(loaded).is_err()) {
            continue;
        }
        let seal = snapshot.as_ref().map_or(Seal::Missing, |snapshot| snapshot.seal_of(loaded.as_ref()));
        listed.push(listing::entry(&loaded.preset, seal, problem_of(loaded, &missing), &tools));
    }
    let disabled: Vec<_> = catalog.disabled.iter().filter(|it| scope.names.has(&it.name)).cloned().collect();
    holds_no_secret(&listing::result(listed, &disabled))
}

fn problem_of(loaded: &LoadedPreset, missing: &Result<Vec<&str>, String>) -> Option<String> {
    match missing {
        Ok(missing) => {
            missing.iter().find(|name| loaded.preset.secrets().contains(name)).map(|name| policy::missing_secret(name))
        }
        Err(problem) => Some(problem.clone()),
    }
}

fn holds_no_secret(report: &Value) -> Redacted {
    Redactor::default().json(Json::of(report))
}
