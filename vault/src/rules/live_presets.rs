//! The presets of a running vault: the config as it was at the start, and what was confirmed or narrowed since.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use state::audit::Narrowings;
use state::keys::Keys;
use state::seals::{Sealable, Seals};
use tokio::sync::watch;
use upstream::locked;

use crate::rules::catalog::Catalog;
use crate::rules::loaded_preset::LoadedPreset;
use crate::rules::snapshot::Snapshot;

pub(crate) struct LivePresets {
    catalog: Mutex<Arc<Catalog>>,
    /// Presets that were taken away from this server. It remembers them even if the log is replaced.
    withdrawn: Mutex<HashSet<String>>,
    pub on_offer: watch::Sender<Arc<OnOffer>>,
}

/// What brokers judge by. Each session offers its broker the part that is in its scope.
pub(crate) struct OnOffer {
    pub entries: Vec<Arc<LoadedPreset>>,
    /// By the entries' names.
    pub pin_digests: HashMap<String, [u8; 32]>,
}

impl LivePresets {
    pub fn new(mut catalog: Catalog) -> Self {
        for guard in catalog.guards.clone() {
            catalog.take_up(guard);
        }
        let on_offer = OnOffer { entries: catalog.presets.clone(), pin_digests: HashMap::new() };
        Self {
            catalog: Mutex::new(Arc::new(catalog)),
            withdrawn: Mutex::default(),
            on_offer: watch::Sender::new(Arc::new(on_offer)),
        }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        locked(&self.catalog).clone()
    }

    pub fn withdrawn(&self) -> HashSet<String> {
        locked(&self.withdrawn).clone()
    }

    /// Takes up each published preset whose seal holds, or that the log names and that allows no more than the
    /// version that it replaces.
    pub fn follow(&self, narrowings: &Narrowings, seals: &Seals, keys: &Keys) {
        let mut withdrawn = locked(&self.withdrawn);
        withdrawn.extend(narrowings.withdrawn.iter().cloned());
        let mut slot = locked(&self.catalog);
        for (name, changed) in &narrowings.changed {
            let current = slot.get(name).cloned();
            let published = slot.published(name).ok();
            let published = published.filter(|published| {
                let is_named = changed.unsealed_version == Some(hex::encode(published.digest()));
                seals.holds(keys, published.as_ref())
                    || (is_named && current.is_some_and(|current| published.only_narrows(&current)))
            });
            match published {
                Some(published) => Arc::make_mut(&mut slot).take_up(published),
                // The owner may want less allowed, and it cannot be told what is left.
                None => drop(withdrawn.insert(name.clone())),
            }
        }
    }

    /// Each session tells its broker, if anything has changed for it.
    pub fn update_offer(&self, snapshot: &Snapshot) {
        let entries = snapshot.catalog.presets.iter().filter(|loaded| snapshot.check_on_offer(loaded).is_ok());
        let pin_digests = snapshot.pins.iter().map(|(entry, pins)| (entry.clone(), pins.digest_of_tools())).collect();
        self.on_offer.send_replace(Arc::new(OnOffer { entries: entries.cloned().collect(), pin_digests }));
    }
}
