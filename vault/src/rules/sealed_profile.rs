//! What the seal of one of the owner's own profiles covers, and the profiles whose seal holds.

use policy::{EntryId, Profile};
use state::crypto;
use state::home::Home;
use state::published::PublishedProfile;
use state::seals::Sealable;

use crate::rules::snapshot::Snapshot;

pub struct SealedProfile<'a> {
    name: &'a str,
    digest: [u8; 32],
}

impl<'a> SealedProfile<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        Self { name: &profile.name, digest: crypto::digest(&[b"profile", profile.canonical.as_bytes()]) }
    }
}

impl Sealable for SealedProfile<'_> {
    fn seal_name(&self) -> String {
        EntryId::profile(self.name).to_string()
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

/// The published profiles whose seal holds.
pub(crate) fn published_profiles(home: &Home, snapshot: &Snapshot) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for entry in snapshot.seals.servers_and_profiles() {
        let EntryId::Profile(name) = entry else { continue };
        let Ok(published) = PublishedProfile::read(home, &name) else { continue };
        let Ok(profile) = config::profile_from_canonical(&published.canonical) else { continue };
        if profile.name == name && snapshot.seals.holds(&snapshot.keys, &SealedProfile::of(&profile)) {
            profiles.push(profile);
        }
    }
    profiles
}
