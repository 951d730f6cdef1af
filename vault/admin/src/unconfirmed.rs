//! Which presets and profiles still need the owner's yes.

use anyhow::Result;
use policy::{Approval, Profile};
use vault::Catalog;

use crate::admin::Admin;

impl Admin<'_> {
    /// The presets that could be called and whose seal does not hold.
    pub fn unconfirmed_presets(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let is_sealed = self.seal_checker()?;
        let mut names = Vec::new();
        for loaded in &catalog.presets {
            if loaded.preset.rules.approval != Approval::Deny && !is_sealed(loaded) {
                names.push(loaded.preset.name().to_owned());
            }
        }
        Ok(names)
    }

    pub fn unconfirmed_profiles<'a>(&self, catalog: &'a Catalog) -> Result<Vec<&'a Profile>> {
        let mut profiles = Vec::new();
        for profile in &catalog.profiles {
            if !self.is_profile_sealed(profile)? {
                profiles.push(profile);
            }
        }
        Ok(profiles)
    }
}
