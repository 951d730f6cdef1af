//! The owner's own profiles for `exec --confine`. Each widens what a confined command reaches, so each is sealed.

use anyhow::Result;
use config::describe;
use policy::Profile;
use protocol::prompt::Prompt;
use state::audit::{Control, Record};
use state::crypto;
use state::seals::{Sealable, Seals, profile_seal_name};

use crate::admin::Admin;
use crate::consent::Presence;

struct Digested<'a> {
    name: &'a str,
    digest: [u8; 32],
}

impl<'a> Digested<'a> {
    fn of(profile: &'a Profile) -> Self {
        Self { name: &profile.name, digest: crypto::digest(&[b"profile", profile.canonical.as_bytes()]) }
    }
}

impl Sealable for Digested<'_> {
    fn seal_name(&self) -> String {
        profile_seal_name(self.name)
    }

    fn digest(&self) -> &[u8; 32] {
        &self.digest
    }
}

impl Admin<'_> {
    pub fn is_profile_sealed(&self, profile: &Profile) -> Result<bool> {
        Ok(self.seals()?.holds(&self.keys, &Digested::of(profile)))
    }

    pub fn confirm_profile(&self, profile: &Profile) -> Result<()> {
        let title = format!("mcp-warden: give commands under exec the new or changed profile {}?", profile.name);
        let prompt = Prompt::new(&title).with_fields(describe::profile(profile));
        let record = Record::control(Control::ConfirmProfile, "mcp-warden", &profile.name);
        let record = self.consent(record, prompt, Presence::Optional)?;
        self.record(record.with_seal(&Seals::seal(self.home(), &self.keys, &Digested::of(profile))?))
    }
}
