//! The seal on one of the owner's profiles for `exec --confine`. A profile widens what a confined command reaches.

use anyhow::Result;
use config::describe;
use policy::{EntryId, Profile};
use protocol::prompt::Field;
use state::audit::{Control, Decision, Record};
use state::published::PublishedProfile;
use state::seals::Seals;
use vault::{Catalog, SealedProfile};

use super::pending::{Description, Layout, Pending};
use crate::admin::Admin;

pub(super) struct PendingProfile<'a> {
    profile: &'a Profile,
    sealed: SealedProfile<'a>,
}

impl<'a> PendingProfile<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, sealed: SealedProfile::of(profile) }
    }
}

impl Pending for PendingProfile<'_> {
    fn id(&self) -> EntryId {
        EntryId::profile(&self.profile.name)
    }

    fn describe(&self, _admin: &Admin<'_>, layout: Layout) -> Result<Description> {
        let name = &self.profile.name;
        let heading = (layout == Layout::AmongOthers).then(|| Field::new("Profile for exec", name));
        Ok(Description {
            question: format!("give commands under exec the new or changed profile {name}"),
            widening: heading.into_iter().chain(describe::profile(self.profile)).collect(),
            ..Description::default()
        })
    }

    fn record(&self, _admin: &Admin<'_>) -> Record {
        Record::control(Control::ConfirmProfile, "mcp-warden", &self.profile.name)
    }

    fn seal(&self, admin: &Admin<'_>, decision: Decision) -> Result<()> {
        let published = PublishedProfile { name: self.profile.name.clone(), canonical: self.profile.canonical.clone() };
        let seal = Seals::seal_with(admin.home(), &admin.keys, &self.sealed, Some(&published.to_file()?))?;
        admin.record(self.record(admin).decided(decision).with_seal(&seal))
    }

    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool> {
        admin.is_sealed(&self.sealed)
    }
}

impl Admin<'_> {
    pub fn is_profile_sealed(&self, profile: &Profile) -> Result<bool> {
        self.is_sealed(&SealedProfile::of(profile))
    }

    /// Destroys the profile's seal, so that the same profile needs the owner again.
    pub(super) fn withdraw_profile(&self, name: &str) -> Result<()> {
        let seal = Seals::destroy(self.home(), &EntryId::profile(name).to_string());
        self.record(Record::control(Control::RemoveProfile, "mcp-warden", name).with_seal(&seal))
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
