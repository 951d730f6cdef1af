//! The rules that the vault has offered, and a broker's own check of a call against them.

use policy::Rules;
use protocol::call_summary::CallSummary;
use protocol::message::Offer;
use protocol::operation::{Action, Operation};
use protocol::verdict::{Refused, Verdict};

pub struct Offered {
    pub version: u64,
    pub presets: Vec<Rules>,
}

impl Offered {
    pub fn read(offer: &Offer) -> serde_json::Result<Self> {
        Ok(Self { version: offer.version, presets: serde_json::from_str(offer.presets.get())? })
    }

    pub fn rules_of(&self, preset: &str) -> Option<&Rules> {
        self.presets.iter().find(|rules| rules.name == preset)
    }

    /// The vault checks again whatever is approved here. It also replaces the reason for a preset that is not on
    /// offer, since only it knows why.
    pub fn judge(&self, preset: &str, action: Action) -> Verdict {
        let checked = match self.rules_of(preset) {
            Some(rules) => policy::check(rules, &action, jiff::Timestamp::now()),
            None => Err("there is no such preset".to_owned().into()),
        };
        let preset = preset.to_owned();
        match checked {
            Ok(_) => Verdict::Approved(Operation::Use { preset, action }),
            Err(refusal) => {
                let (tool, summary) = (action.tool().to_owned(), Some(CallSummary::of(&action)));
                Verdict::Refused(Refused { tool, preset, summary, refusal })
            }
        }
    }
}
