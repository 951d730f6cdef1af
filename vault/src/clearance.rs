//! What ends a call that was authorized: the lock, a withdrawal, or its preset's expiry.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Result, bail};
use jiff::Timestamp;
use state::audit::Generation;
use state::sending;
use upstream::Clearance;

use crate::loaded_preset::LoadedPreset;
use crate::vault::Vault;

const ENDED: &str = "so this call was ended. What was already sent may have taken effect";

struct CallUnderWay {
    vault: Arc<Vault>,
    authorized_in: Generation,
    preset: Option<Arc<LoadedPreset>>,
    /// What `lock` and `revoke` wait for.
    sending: Vec<File>,
}

pub(crate) fn begin(
    vault: &Arc<Vault>,
    authorized_in: Generation,
    preset: Option<&Arc<LoadedPreset>>,
) -> Result<Clearance> {
    let names: Vec<&str> = match preset {
        Some(preset) => preset.with_bastions().map(LoadedPreset::name).collect(),
        // No preset has this name, so only the lock waits for it.
        None => vec![""],
    };
    let sending = names.into_iter().map(|name| sending::begin(&vault.home, name)).collect::<Result<_>>()?;
    let call = CallUnderWay { vault: vault.clone(), authorized_in, preset: preset.cloned(), sending };
    Ok(Clearance::new(move || call.check()))
}

impl CallUnderWay {
    fn check(&self) -> Result<()> {
        let endings = self.vault.log.endings_since(self.authorized_in)?;
        if endings.locked {
            bail!("mcp-warden was locked, {ENDED}");
        }
        let Some(preset) = &self.preset else { return Ok(()) };
        for loaded in preset.with_bastions() {
            let name = loaded.name();
            if endings.withdrawn.iter().any(|withdrawn| withdrawn == name) {
                bail!("the user revoked, denied or removed preset `{name}`, {ENDED}");
            }
            if loaded.preset.rules.check_expiry(Timestamp::now()).is_err() {
                bail!("preset `{name}` expired, {ENDED}");
            }
        }
        Ok(())
    }
}

impl Drop for CallUnderWay {
    /// The libraries write from tasks of their own. What the call last handed them goes out before this lets go.
    fn drop(&mut self) {
        let sending = std::mem::take(&mut self.sending);
        tokio::spawn(async move {
            tokio::task::yield_now().await;
            drop(sending);
        });
    }
}
