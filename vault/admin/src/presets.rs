//! Sealing presets, and narrowing them.

use anyhow::Result;
use policy::prompts;
use state::audit::{Control, Record, SealChange};
use state::home::Home;
use state::lock::{InForce, Narrowing};
use state::seals::{Seals, preset_seal_name};
use vault::LoadedPreset;

use crate::admin::Admin;
use crate::consent::Presence;

/// A preset on either side of an edit.
#[derive(Clone, Copy)]
pub struct Edited<'a> {
    pub before: &'a LoadedPreset,
    pub after: &'a LoadedPreset,
}

impl Admin<'_> {
    /// Tells of each preset whether its seal holds.
    pub fn seal_checker(&self) -> Result<impl Fn(&LoadedPreset) -> bool> {
        let seals = self.seals()?;
        Ok(move |loaded: &LoadedPreset| seals.holds(&self.keys, loaded))
    }

    pub fn confirm_preset(&self, loaded: &LoadedPreset) -> Result<()> {
        let trust = loaded.preset.describe_trust_with(&|name| self.shown_name(name));
        let record = Record::control(Control::ConfirmPreset, "mcp-warden", &format!("{} {trust}", loaded.name()));
        let record = self.consent(record, prompts::for_preset(&loaded.preset, &trust), Presence::Optional)?;
        self.record(record.with_seal(&Seals::seal(self.home(), &self.keys, loaded)?))
    }

    /// A key may have been pasted where a secret's name belongs.
    fn shown_name(&self, secret: &str) -> String {
        let is_pasted_key = policy::looks_like_a_key(secret) && !self.keys.knows(secret);
        if is_pasted_key { "(one that is not stored)".to_owned() } else { secret.to_owned() }
    }

    /// A seal passes to a version that allows no more.
    fn pass_seal_on(&self, edited: Edited<'_>) -> Option<SealChange> {
        let was_sealed = self.seals().ok()?.holds(&self.keys, edited.before);
        if !was_sealed || !edited.after.only_narrows(edited.before) {
            return None;
        }
        Seals::seal(self.home(), &self.keys, edited.after).ok()
    }
}

/// Tells running servers. It needs neither the owner nor an open store, but without the store the seal is destroyed.
pub fn narrow(
    home: &Home,
    admin: Option<&Admin<'_>>,
    name: &str,
    how: Narrowing,
    edited: Option<Edited<'_>>,
) -> Result<InForce> {
    let passed_on = admin.zip(edited).and_then(|(admin, edited)| admin.pass_seal_on(edited));
    let seal = passed_on.unwrap_or_else(|| Seals::destroy(home, &preset_seal_name(name)));
    state::lock::narrow(home, admin.map(|admin| &admin.keys), name, how, &seal)
}
