//! The seal on one of the owner's profiles for `exec --confine`. A profile widens what a confined command reaches.

use anyhow::Result;
use config::describe;
use policy::{EntryId, Profile};
use protocol::prompt::Field;
use state::audit::{Control, Decision, Record};
use state::crypto;
use state::seals::{Sealable, Seals};
use vault::Catalog;

use super::pending::{Description, Layout, Pending};
use crate::admin::Admin;

pub(super) struct PendingProfile<'a> {
    profile: &'a Profile,
    digest: [u8; 32],
}

impl<'a> PendingProfile<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, digest: crypto::digest(&[b"profile", profile.canonical.as_bytes()]) }
    }
}

impl Sealable for PendingProfile<'_> {
    fn seal_name(&self) -> String {
        self.id().to_string()
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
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
        let seal = Seals::seal(admin.home(), &admin.keys, self)?;
        admin.record(self.record(admin).decided(decision).with_seal(&seal))
    }

    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool> {
        admin.is_sealed(self)
    }
}

impl Admin<'_> {
    pub fn is_profile_sealed(&self, profile: &Profile) -> Result<bool> {
        self.is_sealed(&PendingProfile::new(profile))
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
