//! The path of every change to an existing entry: edit, compare, and then transfer the seal or ask the owner.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use detect::looks_like_a_key;
use jiff::Timestamp;
use policy::{Approval, EntryId, Preset, missing_secret};
use state::lock::Narrowing;
use vault::LoadedPreset;
use vault::owner::Channel;

use super::comparison::{Change, Comparison, Narrower, Versions};
use super::handle::Editor;
use crate::admin::Admin;
use crate::edit::{ConfigEdit, EntryEdit, valid_rules};
use crate::entries::narrowing::Edited;
use crate::entries::pending::Pending;
use crate::entries::rules::PendingRules;
use crate::entries::server_program::resolve_server;

const IN_FORCE: &str = "Running servers follow from their next call.";

/// When an edit that widens is written to config.toml. An edit that narrows is always written at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saving {
    /// Before the owner is asked, who is asked only if a call can run without a prompt. A no leaves it unconfirmed.
    AtOnce,
    /// After the owner's yes. A no changes nothing.
    AfterYes,
    /// The command can only narrow, so nobody is asked, even if the file already had the edit.
    AsNarrowing,
}

impl Editor<'_> {
    /// Edits a preset or a server's rules, and brings the edit into force. `done` is shown once it is saved.
    pub fn change(&self, entry: &EntryId, done: &str, saving: Saving, change: Change<'_>) -> Result<()> {
        let mut edit = ConfigEdit::begin(self.home)?;
        change(&mut EntryEdit::new(&mut edit, entry))?;
        let versions = Versions::of(&edit)?;
        let after = valid_rules(&versions.after, entry)?;
        self.check_new_parts(versions.before.rules_of(entry).map(|before| &before.preset), after)?;

        let admin = self.open_store();
        let comparison = Comparison {
            home: self.home,
            entry,
            versions: &versions,
            confirmed: admin.as_ref().and_then(|admin| confirmed_before_edit(admin, &versions, entry)),
            change,
            is_known_to_narrow: saving == Saving::AsNarrowing,
        };
        if let Some(narrower) = comparison.narrower() {
            let _config_lock = edit.save_and_keep_lock()?;
            self.tighten(admin.as_ref(), entry, &versions, &narrower)?;
            self.terminal.tell(&format!("{done} {IN_FORCE}"));
            Ok(())
        } else if saving == Saving::AfterYes {
            self.ask_then_save(edit, &versions, after, done)
        } else {
            edit.save()?;
            self.terminal.tell(done);
            self.confirm_saved(&versions, after)
        }
    }

    /// Shows the warnings that the edit causes, and keeps a key that was pasted as a secret's name out of the file.
    fn check_new_parts(&self, before: Option<&Preset>, after: &LoadedPreset) -> Result<()> {
        for warning in &after.preset.warnings {
            if before.is_none_or(|before| !before.warnings.contains(warning)) {
                self.terminal.warn(&format!("{}: {warning}", after.id().in_words()));
            }
        }
        let Some(old_secrets) = before.map(Preset::secrets) else { return Ok(()) };
        if old_secrets == after.preset.secrets() {
            return Ok(());
        }
        for secret in self.missing_secrets(&after.preset)? {
            if !old_secrets.contains(&secret) {
                ensure!(!looks_like_a_key(secret), "nothing was changed: {}", missing_secret(secret));
                self.terminal.warn(&missing_secret(secret));
            }
        }
        Ok(())
    }

    fn tighten(
        &self,
        admin: Option<&Admin<'_>>,
        entry: &EntryId,
        versions: &Versions,
        narrower: &Narrower,
    ) -> Result<()> {
        let in_file = versions.edited(entry);
        let edited = match narrower {
            Narrower::ThanFile => in_file,
            Narrower::ThanConfirmed(confirmed) => in_file.map(|edited| Edited { before: confirmed, ..edited }),
            Narrower::ConfirmedCopy(copy) => copy.edited(entry),
        };
        self.narrow(admin, entry, Narrowing::Tighten, edited)?;
        self.warn_unless_confirmed(admin, entry, versions, narrower)?;

        // The seals of a bastion's dependents cover the bastion, so they are transferred with its own.
        let Some(admin) = admin else { return Ok(()) };
        for dependent in versions.dependents_of(entry) {
            if let Some(confirmed) = admin.confirmed_version(&versions.before, &dependent.id())? {
                admin.tighten_if_narrower(Edited { before: &confirmed, after: dependent, catalog: &versions.after })?;
            }
        }
        Ok(())
    }

    fn warn_unless_confirmed(
        &self,
        admin: Option<&Admin<'_>>,
        entry: &EntryId,
        versions: &Versions,
        narrower: &Narrower,
    ) -> Result<()> {
        let (name, fix) = (entry.name(), entry.confirm_command());
        let is_confirmed = |admin: &Admin<'_>| matches!(admin.confirmed_version(&versions.after, entry), Ok(Some(_)));
        let warning = if matches!(narrower, Narrower::ConfirmedCopy(_)) {
            format!("config.toml has another edit of `{name}`, which waits for `{fix}`")
        } else if admin.is_some_and(is_confirmed) {
            return Ok(());
        } else if matches!(entry, EntryId::Server(_)) {
            format!("`{name}` is not confirmed as it stands, and refuses every call until `{fix}`")
        } else if admin.is_none() && self.has_store()? {
            format!("the store cannot be opened, so `{name}` has lost its seal. Its calls ask you until `{fix}`")
        } else {
            format!("`{name}` is not confirmed. Until `{fix}`, servers ask about its calls or refuse them")
        };
        self.terminal.warn(&warning);
        Ok(())
    }

    fn ask_then_save(&self, mut edit: ConfigEdit, versions: &Versions, after: &LoadedPreset, done: &str) -> Result<()> {
        let name = after.id().name().to_owned();
        edit.release_lock();
        let admin = (self.open_or_create_store)()?;
        let pending = pending_after_edit(&admin, versions, after)?;
        if pending.is_empty() {
            edit.save()?;
            self.terminal.tell(&format!("Preset `{name}` is already confirmed like that."));
            return Ok(());
        }
        let pending = as_entries(&pending);
        let approved = admin.ask_about(&pending).context("nothing was changed")?;
        let _config_lock = edit.save_and_keep_lock()?;
        approved.seal(&admin)?;
        self.terminal.tell(&format!("{done} {IN_FORCE}"));

        let rules = &after.preset.rules;
        if let Err(expired) = rules.check_expiry(Timestamp::now()) {
            self.terminal.warn(&format!("every call is still refused: {expired}"));
        } else if rules.approval == Approval::Deny {
            self.terminal.warn(&format!("every call is still refused, as the policy of `{name}` is deny"));
        }
        Ok(())
    }

    /// Confirms a preset that config.toml already has, if that is due, and says what running vaults do with it.
    pub(super) fn confirm_saved(&self, versions: &Versions, saved: &LoadedPreset) -> Result<()> {
        let fix = saved.id().confirm_command();
        let is_confirmed = self.confirm_if_due(versions, saved).with_context(|| {
            format!(
                "the preset is saved, but is not confirmed. Until `{fix}`, running servers keep their rules, \
                 and in new ones each call will ask you"
            )
        })?;
        if is_confirmed {
            self.terminal.tell(IN_FORCE);
        } else if saved.preset.rules.approval != Approval::Deny {
            self.terminal.tell(&format!(
                "Its prompts will say that it is new or changed until you run `{fix}`. Running servers wait for that too."
            ));
        }
        Ok(())
    }

    /// Returns whether the preset is confirmed afterwards.
    fn confirm_if_due(&self, versions: &Versions, saved: &LoadedPreset) -> Result<bool> {
        let admin = if saved.preset.needs_seal() { Some((self.open_or_create_store)()?) } else { self.open_store() };
        let Some(admin) = admin else { return Ok(false) };
        let pending = pending_after_edit(&admin, versions, saved)?;
        if pending.is_empty() {
            return Ok(true);
        }
        let is_due = is_confirmation_due(&admin, saved);
        if is_due {
            admin.ask_and_seal(&as_entries(&pending))?;
        }
        Ok(is_due)
    }
}

/// A preset whose every call prompts works without a seal. It is sealed at once only where that needs no prompt.
pub(super) fn is_confirmation_due(admin: &Admin<'_>, loaded: &LoadedPreset) -> bool {
    loaded.preset.needs_seal() || admin.channel() == Channel::Unguarded
}

fn confirmed_before_edit(admin: &Admin<'_>, versions: &Versions, entry: &EntryId) -> Option<Arc<LoadedPreset>> {
    // A server that was confirmed with no rules gets a seal on its rules first, so that there is one to transfer.
    if let EntryId::Server(name) = entry
        && let Ok(wrapped) = resolve_server(&versions.before, name)
    {
        let _ = admin.seal_server_if_narrower(&versions.before, &wrapped);
    }
    admin.confirmed_version(&versions.before, entry).ok()?
}

/// The edited rules and the confirmed presets that tunnel through them, except those whose seal still holds.
fn pending_after_edit<'a>(
    admin: &Admin<'_>,
    versions: &'a Versions,
    edited: &'a LoadedPreset,
) -> Result<Vec<PendingRules<'a>>> {
    let is_sealed = admin.seal_checker()?;
    let was_sealed = |loaded: &LoadedPreset| versions.before.rules_of(&loaded.id()).is_some_and(|old| is_sealed(old));
    let mut affected = vec![edited];
    affected.extend(versions.dependents_of(&edited.id()).into_iter().filter(|dependent| was_sealed(dependent)));
    affected.retain(|rules| !is_sealed(rules));
    Ok(affected.into_iter().map(|rules| PendingRules { catalog: &versions.before, rules }).collect())
}

fn as_entries<'a>(pending: &'a [PendingRules<'a>]) -> Vec<&'a dyn Pending> {
    pending.iter().map(|rules| rules as &dyn Pending).collect()
}
