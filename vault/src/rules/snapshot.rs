//! The store and the seals as they stood at one generation of the log. Any control record replaces it, and so drops
//! the secrets and connections that are cached in it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use config::Seal;
use jiff::Timestamp;
use policy::EntryId;
use protocol::failure::Failure;
use protocol::pins::Pinned;
use redact::{OtherSecrets, Secret};
use state::audit::Generation;
use state::keys::Keys;
use state::pins::Pins;
use state::seals::{Sealable, Seals};
use tokio::sync::OnceCell;
use upstream::{Cache, Connections, Deadline};

use crate::gate::preset_call::PresetCall;
use crate::rules::catalog::Catalog;
use crate::rules::loaded_preset::LoadedPreset;

pub struct Snapshot {
    pub generation: Generation,
    pub catalog: Arc<Catalog>,
    pub keys: Keys,
    pub seals: Seals,
    /// Presets that were taken away after this vault read them.
    pub withdrawn: HashSet<String>,
    pub revoked_at: HashMap<String, Timestamp>,
    /// For each preset, how far the clock had come before it was set back.
    pub time_reached: HashMap<String, Timestamp>,
    /// Secrets that were removed after this vault started.
    pub removed_secrets: HashSet<String>,
    pub confirmed_secrets: HashSet<String>,
    /// The pins whose seal holds, by their entry's stored name.
    pub(crate) pins: HashMap<String, Pins>,
    pub(crate) secrets: CachedSecrets,
    pub(crate) connections: Connections,
}

#[derive(Default)]
pub(crate) struct CachedSecrets {
    pub by_name: Cache<CachedSecret>,
    /// All stored secrets, in a form that can only redact them: those of confirmed entries, and the rest.
    pub for_redaction: OnceCell<[Arc<OtherSecrets>; 2]>,
}

impl CachedSecrets {
    pub fn drop_unused(&self) {
        self.by_name.drop_unused();
    }
}

#[derive(Clone)]
pub(crate) struct CachedSecret {
    pub secret: Arc<Secret>,
    pub stale_at: Deadline,
}

impl Snapshot {
    pub fn seal_of(&self, subject: &impl Sealable) -> Seal {
        if self.seals.holds(&self.keys, subject) { Seal::Holds } else { Seal::Missing }
    }

    pub(crate) fn pins_of(&self, loaded: &LoadedPreset) -> Option<&dyn Pinned> {
        self.pins.get(loaded.name()).map(|pins| pins as &dyn Pinned)
    }

    pub fn check_call(&self, call: &PresetCall) -> Result<(), Failure> {
        self.check_in_force(&call.preset)?;
        match self.catalog.by_stored_name(call.preset.name()) {
            Some(latest) => Ok(call.check_still_allowed_by(latest)?),
            None => Ok(()),
        }
    }

    /// Fails if the preset, or a bastion on its way, has expired or was taken away.
    pub fn check_in_force(&self, loaded: &LoadedPreset) -> Result<(), Failure> {
        for loaded in loaded.with_bastions() {
            self.check_expiry(loaded)?;
            if self.is_withdrawn(loaded) {
                return Err(Failure::refused(loaded.withdrawal_reason()));
            }
            self.check_held_secrets(loaded)?;
        }
        Ok(())
    }

    /// Fails unless the entry's seal holds.
    pub fn check_confirmed(&self, loaded: &LoadedPreset) -> Result<(), Failure> {
        if self.seal_of(loaded) == Seal::Holds {
            return Ok(());
        }
        let entry = loaded.id();
        let (subject, fix) = (entry.in_words(), entry.confirm_command());
        Err(Failure::refused(format!("{subject} is new or changed. The user must run `{fix}`")))
    }

    /// A preset that has expired stays so if the clock is set back.
    pub fn check_expiry(&self, loaded: &LoadedPreset) -> Result<(), Failure> {
        let now = Timestamp::now();
        let latest = self.time_reached.get(loaded.name()).map_or(now, |reached| now.max(*reached));
        loaded.preset.rules.check_expiry(latest).map_err(Failure::refused)
    }

    /// A local server keeps the keys that it was started with, so it gets no more calls once one of those is removed.
    fn check_held_secrets(&self, loaded: &LoadedPreset) -> Result<(), Failure> {
        if self.catalog.secrets_held_by(loaded).iter().any(|secret| self.removed_secrets.contains(secret)) {
            return Err(Failure::refused(format!(
                "the user removed a secret that {} was started with. Once it is back, restart the server",
                loaded.id().in_words()
            )));
        }
        Ok(())
    }

    /// Fails if the preset was withdrawn while this vault ran, and has not been sealed since.
    pub fn check_on_offer(&self, loaded: &LoadedPreset) -> Result<(), Failure> {
        if self.withdrawn.contains(loaded.name()) && self.seal_of(loaded) == Seal::Missing {
            return Err(Failure::refused(loaded.withdrawal_reason()));
        }
        Ok(())
    }

    /// Whether the owner took the preset away, and has not sealed the same again.
    pub fn is_withdrawn(&self, loaded: &LoadedPreset) -> bool {
        // `revoke` sets the expiry to the present, and setting the clock back must not undo that.
        if let Some(expires_at) = loaded.preset.rules.expires_at
            && self.revoked_at.get(loaded.name()).is_some_and(|revoked_at| expires_at <= *revoked_at)
        {
            return true;
        }
        self.check_on_offer(loaded).is_err()
    }
}

/// The secrets of all that the owner has confirmed. Only these are hidden from the owner: anyone can store a
/// secret, and so could hide any text.
pub fn confirmed_secrets(catalog: &Catalog, seals: &Seals, keys: &Keys) -> HashSet<String> {
    let mut names: HashSet<String> = keys.settings().secrets().map(str::to_owned).collect();
    for loaded in &catalog.rules {
        if seals.holds(keys, loaded.as_ref()) {
            names.extend(loaded.preset.secrets().into_iter().map(str::to_owned));
        }
    }
    for server in &catalog.servers {
        if seals.has(&EntryId::server(&server.name).to_string()) {
            names.extend(server.all_secrets());
        }
    }
    names
}
