//! A long exchange: its start, the descriptions that its upstream gives, and its end once its entry is taken away.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use protocol::failure::Failure;
use protocol::pins::Observed;
use redact::Redacted;
use upstream::{Attachment, LongExchange};

use crate::process::vault::Vault;
use crate::session::state::Session;
use crate::session::stream::Stream;

const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) fn open(
    session: &Session,
    entry: &str,
    attachment: Attachment,
    stream: Arc<Stream>,
) -> Result<Arc<LongExchange>> {
    ensure!(session.scope.only_entry().as_deref() == Some(entry), "the broker connected outside its scope");
    let loaded = session.scope.find(&session.vault.catalog(), entry)?;
    let vault = session.vault.clone();
    let is_locked = move || Ok(vault.log.lock(None)?.is_some());
    Ok(Arc::new(LongExchange::open(&loaded.preset, attachment, stream, Box::new(is_locked))?))
}

/// Keeps what the upstream says of itself for the owner, and pins it if it is the first. The driver's answer says how
/// much of it the agent may have.
pub(crate) async fn observe(session: &Session, long: &LongExchange, observed: Observed) -> Result<Redacted, Failure> {
    let vault = &session.vault;
    let snapshot = vault.snapshot().await?;
    let loaded = session.scope.find(&snapshot.catalog, long.entry())?;
    snapshot.check_in_force(&loaded)?;
    snapshot.check_confirmed(&loaded)?;

    let (home, entry) = (vault.home.clone(), long.entry().to_owned());
    let storing = move || {
        let stored = state::pins::observe(&home, &entry, &snapshot.keys, snapshot.pins.get(&entry), &observed);
        stored.map(|()| observed)
    };
    let observed = tokio::task::spawn_blocking(storing).await.map_err(anyhow::Error::new)??;
    let snapshot = vault.snapshot().await?;
    Ok(long.take_observed(&loaded.preset.rules, observed, snapshot.pins_of(&loaded)))
}

/// Runs for as long as the session. The session itself goes on, to tell the agent why its calls are refused.
pub(crate) async fn end_once_withdrawn(vault: &Vault, long: &LongExchange) -> Infallible {
    let mut looked_at = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let generation = vault.log.generation().ok();
        if generation == looked_at {
            continue;
        }
        match is_taken_away(vault, long.entry()).await {
            Ok(true) => break,
            Ok(false) => looked_at = generation,
            // The store is closed, so the next look tries again.
            Err(_) => {}
        }
    }
    long.end_upstream();
    std::future::pending().await
}

/// Whether the owner has removed or denied the entry, or has removed a secret that its upstream holds.
async fn is_taken_away(vault: &Vault, entry: &str) -> Result<bool> {
    let snapshot = vault.snapshot().await?;
    let Some(loaded) = snapshot.catalog.by_stored_name(entry) else { return Ok(true) };
    if snapshot.is_withdrawn(loaded) || loaded.preset.rules.approval == policy::Approval::Deny {
        return Ok(true);
    }
    let held = snapshot.catalog.secrets_held_by(loaded);
    Ok(!vault.missing_secrets(&snapshot, held.iter().map(String::as_str).collect()).await?.is_empty())
}
