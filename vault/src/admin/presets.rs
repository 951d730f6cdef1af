//! Sealing presets and settings, and narrowing presets.

use anyhow::{Result, anyhow};
use protocol::config::Settings;
use protocol::prompt::Prompt;

use super::{Admin, InForce, Presence};
use crate::audit::{Log, Position, Record};
use crate::catalog::Entry;
use crate::home::Home;
use crate::owner;
use crate::seal::{Seals, preset_seal_name};
use crate::sending::{self, Calls};

#[derive(Debug, Clone, Copy)]
pub enum Narrowing {
    Revoke,
    Deny,
    Remove,
    /// Less is allowed, and running servers may go on with prompts.
    Tighten,
}

impl Admin<'_> {
    /// Tells of each entry whether its seal holds.
    pub fn seal_checker(&self) -> Result<impl Fn(&Entry) -> bool> {
        let seals = self.seals()?;
        Ok(move |entry: &Entry| seals.holds(&self.keys, entry))
    }

    pub(super) fn seals(&self) -> Result<Seals> {
        Seals::in_force(self.home(), &self.log.narrowings(&self.keys, &Position::default())?)
    }

    pub fn confirm_preset(&self, entry: &Entry) -> Result<()> {
        let trust = entry.preset.describe_trust_with(&|name| {
            let is_pasted_key = protocol::config::looks_like_a_key(name) && !self.keys.knows(name);
            if is_pasted_key { "(one that is not stored)" } else { name }.to_owned()
        });
        let record = Record::control("confirm_preset", "mcp-warden", &format!("{} {trust}", entry.preset.name()));
        let record = self.consent(record, Prompt::for_preset(&entry.preset, &trust), Presence::Optional)?;
        self.record(Record { detail: Some(Seals::seal(self.home(), &self.keys, entry)?), ..record })
    }

    pub fn settings_in_force(&self) -> &Settings {
        self.keys.settings()
    }

    /// Asks through the channel that is in force, never through the one that the new settings name.
    pub fn confirm_settings(&mut self, settings: &Settings) -> Result<()> {
        let prompt = Prompt::new("mcp-warden: use these approval and network settings?");
        let prompt = settings.describe().iter().fold(prompt, |prompt, (label, value)| prompt.field(label, value));
        let record = Record::control("confirm_settings", "mcp-warden", &prompt.body().replace('\n', "; "));
        let record = self.consent_to_settings(record, prompt)?;
        if settings.approval.telegram.is_some() {
            // Once in force, only Telegram could undo them.
            let text = "mcp-warden will ask for approvals in this chat.";
            let reached = self.with_desk(owner::bot(&self.store, settings), async |desk| desk.announce(text).await)?;
            reached
                .map_err(|problem| anyhow!("the settings are not in force, as they would lock you out: {problem}"))?;
        }
        self.store.update_root(|root, index| root.members[index].settings = settings.clone())?;
        self.keys = self.store.keys()?;
        self.record(record)
    }
}

/// Destroys a preset's seal and tells running servers. It needs neither the owner nor an open store.
/// With the store open, the second entry of `change` is sealed if the first was, and it allows no more.
pub fn narrow(
    home: &Home,
    admin: Option<&Admin<'_>>,
    name: &str,
    how: Narrowing,
    change: Option<(&Entry, &Entry)>,
) -> Result<InForce> {
    let (action, summary) = match how {
        Narrowing::Revoke => ("revoke", "access ends now"),
        Narrowing::Deny => ("deny_preset", "approval is deny"),
        Narrowing::Remove => ("remove_preset", "preset removed"),
        Narrowing::Tighten => ("tighten_preset", "less is allowed"),
    };
    let was_sealed = |(admin, (before, after)): &(&Admin<'_>, (&Entry, &Entry))| {
        after.only_narrows(before) && admin.seal_checker().is_ok_and(|is_sealed| is_sealed(before))
    };
    let resealed =
        admin.zip(change).filter(was_sealed).and_then(|(admin, (_, after))| Seals::seal(home, &admin.keys, after).ok());
    let detail = Some(resealed.unwrap_or_else(|| Seals::remove(home, &preset_seal_name(name))));
    let record = Record { detail, ..Record::control(action, name, summary) };
    let unrecorded = Log::new(home).append_urgently(record, admin.map(|admin| &admin.keys));
    let unrecorded =
        unrecorded.map_err(|error| anyhow!("running servers were NOT told: {error:#}. End them instead"))?;
    let calls = match how {
        Narrowing::Tighten => Calls::Ended,
        _ => sending::wait_for_preset(home, name),
    };
    Ok(InForce { unrecorded, calls })
}
