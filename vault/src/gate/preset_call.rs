//! A call of a preset: what was asked, and the version of the preset that it was checked against.

use std::sync::Arc;

use jiff::Timestamp;
use protocol::failure::Refusal;
use protocol::operation::Action;
use state::audit::Endings;

use crate::rules::loaded_preset::LoadedPreset;

#[derive(Clone)]
pub struct PresetCall {
    pub preset: Arc<LoadedPreset>,
    pub action: Arc<Action>,
}

impl PresetCall {
    /// Whether its preset was revoked, denied or removed, even if it has come back.
    pub(crate) fn was_withdrawn(&self, endings: &Endings) -> bool {
        endings.withdrawn.iter().any(|name| self.preset.goes_through(name))
    }

    /// A call goes on under the rules that it started with, unless a later version forbids it.
    pub(crate) fn check_still_allowed_by(&self, latest: &LoadedPreset) -> Result<(), Refusal> {
        if latest.is_same_as(&self.preset) {
            return Ok(());
        }
        if !latest.preset.result.shows_all_that(&self.preset.preset.result) {
            return Err("the user has just hidden more of this preset's results. Make the call again"
                .to_owned()
                .into());
        }
        let now = policy::check(&latest.preset.rules, &self.action, Timestamp::now())?;
        now.check_no_stricter_than(&policy::check(&self.preset.preset.rules, &self.action, Timestamp::MIN)?)
    }
}
