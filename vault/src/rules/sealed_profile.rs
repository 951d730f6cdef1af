//! What the seal of one of the owner's own profiles covers.

use policy::{EntryId, Profile};
use state::crypto;
use state::seals::Sealable;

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
