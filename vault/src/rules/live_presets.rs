//! The presets of a running vault: the config as it was at the start, and what was confirmed or narrowed since.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use policy::Rules;
use protocol::message::Offer;
use serde_json::value::RawValue;
use state::audit::Narrowings;
use state::keys::Keys;
use state::pins::Pins;
use state::seals::{Sealable, Seals};
use tokio::sync::watch;
use upstream::locked;

use crate::rules::catalog::Catalog;
use crate::rules::snapshot::Snapshot;

pub(crate) struct LivePresets {
    catalog: Mutex<Arc<Catalog>>,
    /// Presets that were taken away from this server. It remembers them even if the log is replaced.
    withdrawn: Mutex<HashSet<String>>,
    /// The digest of a guarded server's pins, which also decide what its client is offered.
    pins: Mutex<Option<[u8; 32]>>,
    /// What its brokers judge by.
    pub offer: watch::Sender<Offer>,
}

impl LivePresets {
    pub fn new(catalog: Catalog) -> Self {
        let presets = rules_as_json(catalog.presets_in_scope().map(|loaded| &loaded.preset.rules));
        Self {
            catalog: Mutex::new(Arc::new(catalog)),
            withdrawn: Mutex::default(),
            pins: Mutex::default(),
            offer: watch::Sender::new(Offer { version: 0, presets }),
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
            // Another server's rules are no preset of this vault's.
            if current.is_none() && published.as_ref().is_some_and(|published| published.preset.is_guard()) {
                continue;
            }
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

    /// Tells the brokers, if anything has changed for them.
    pub fn update_offer(&self, snapshot: &Snapshot) {
        let offered = snapshot.catalog.presets_in_scope().filter(|loaded| snapshot.check_on_offer(loaded).is_ok());
        let presets = rules_as_json(offered.map(|loaded| &loaded.preset.rules));
        let pins = snapshot.pins.as_ref().map(Pins::digest_of_tools);
        let had_other_pins =
            std::mem::replace(&mut *locked(&self.pins), pins).is_some_and(|earlier| Some(earlier) != pins);
        self.offer.send_if_modified(|offer| {
            let has_changed = had_other_pins || offer.presets.get() != presets.get();
            if has_changed {
                *offer = Offer { version: offer.version + 1, presets };
            }
            has_changed
        });
    }
}

fn rules_as_json<'a>(rules: impl Iterator<Item = &'a Rules>) -> Box<RawValue> {
    serde_json::value::to_raw_value(&rules.collect::<Vec<_>>()).expect("rules are plain data")
}
