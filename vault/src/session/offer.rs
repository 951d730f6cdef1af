//! The rules that one session's broker judges by, under a version that grows with each change.

use std::sync::Arc;

use policy::Rules;
use protocol::message::Offer;
use serde_json::value::RawValue;

use crate::rules::live_presets::OnOffer;
use crate::session::scope::Scope;

pub(crate) struct SessionOffer {
    made_from: Arc<OnOffer>,
    /// Pins also decide what an agent is offered, so a change to them counts as a change of the rules.
    pin_digests: Vec<[u8; 32]>,
    offer: Offer,
}

impl SessionOffer {
    pub fn new(on_offer: Arc<OnOffer>, scope: &Scope) -> Self {
        let entries = || on_offer.entries.iter().filter(|loaded| scope.has(loaded));
        let rules: Vec<&Rules> = entries().map(|loaded| &loaded.preset.rules).collect();
        let presets: Box<RawValue> = serde_json::value::to_raw_value(&rules).expect("rules are plain data");
        let pin_digests = entries().filter_map(|loaded| on_offer.pin_digests.get(loaded.name())).copied().collect();
        Self { made_from: on_offer, pin_digests, offer: Offer { version: 0, presets } }
    }

    /// Brings the offer up to date with `latest`.
    pub fn follow(&mut self, latest: Arc<OnOffer>, scope: &Scope) -> &Offer {
        if !Arc::ptr_eq(&latest, &self.made_from) {
            let mut new = Self::new(latest, scope);
            // The first pins that the vault reads are no change, since nothing was offered before them.
            let has_other_pins = !self.pin_digests.is_empty() && new.pin_digests != self.pin_digests;
            let has_changed = has_other_pins || new.offer.presets.get() != self.offer.presets.get();
            new.offer.version = self.offer.version + u64::from(has_changed);
            *self = new;
        }
        &self.offer
    }
}
