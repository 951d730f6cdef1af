//! A call of a preset: what was asked, and the version of the preset that it was checked against.

use std::sync::Arc;

use jiff::Timestamp;
use protocol::message::Refusal;
use protocol::operation::Action;

use crate::loaded_preset::LoadedPreset;

#[derive(Clone)]
pub struct PresetCall {
    pub preset: Arc<LoadedPreset>,
    pub action: Arc<Action>,
}

impl PresetCall {
    /// A call goes on under the rules that it started with, unless a later version forbids it.
    pub(crate) fn check_still_allowed_by(&self, latest: &LoadedPreset) -> Result<(), Refusal> {
        if latest.is_same_as(&self.preset) {
            return Ok(());
        }
        policy::check(&latest.preset.rules, &self.action, Timestamp::now()).map(drop)
    }
}
