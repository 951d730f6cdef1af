//! The rules of a running vault: the config as it was at the start, and what was confirmed or narrowed since.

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
    /// Presets that were taken away from this vault. They stay here even if the log is replaced.
    withdrawn: Mutex<HashSet<String>>,
    pub on_offer: watch::Sender<Arc<OnOffer>>,
}

/// The rules that brokers check calls against. Each session offers its broker the part that is in its scope.
pub(crate) struct OnOffer {
    pub entries: Vec<Arc<LoadedPreset>>,
    /// By each entry's stored name.
    pub pin_digests: HashMap<String, [u8; 32]>,
}

impl LivePresets {
    pub fn new(catalog: Catalog) -> Self {
        let on_offer = OnOffer { entries: catalog.rules.clone(), pin_digests: HashMap::new() };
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

    /// Loads the published version of each entry that the log says has changed. A version is accepted if its seal
    /// holds, or if the log names it and it allows no more than the version that it replaces.
    pub fn follow(&self, narrowings: &Narrowings, seals: &Seals, keys: &Keys) {
        let mut withdrawn = locked(&self.withdrawn);
        withdrawn.extend(narrowings.withdrawn.iter().cloned());
        let mut catalog = locked(&self.catalog);
        for (name, changed) in &narrowings.changed {
            let current = catalog.by_stored_name(name).cloned();
            let published = catalog.published(name).ok();
            let published = published.filter(|published| {
                let is_named = changed.unsealed_version == Some(hex::encode(published.digest()));
                seals.holds(keys, published.as_ref())
                    || (is_named && current.is_some_and(|current| published.only_narrows(&current)))
            });
            match published {
                Some(published) => Arc::make_mut(&mut catalog).insert(published),
                // The owner may have narrowed the entry, and there is no way to tell what it still allows.
                None => drop(withdrawn.insert(name.clone())),
            }
        }
    }

    /// Publishes what is on offer now. Each session then tells its broker if its own part has changed.
    pub fn update_offer(&self, snapshot: &Snapshot) {
        let entries = snapshot.catalog.rules.iter().filter(|loaded| snapshot.check_on_offer(loaded).is_ok());
        let pin_digests = snapshot.pins.iter().map(|(entry, pins)| (entry.clone(), pins.digest_of_tools())).collect();
        self.on_offer.send_replace(Arc::new(OnOffer { entries: entries.cloned().collect(), pin_digests }));
    }
}
