//! Confirming config.toml as it now is. What narrows takes effect at once, and the rest goes into one prompt.

mod selection;

use anyhow::{Result, bail, ensure};
use policy::{Approval, EntryId, missing_secret};
use state::lock::Narrowing;
use state::starts;
use vault::{Catalog, WrappedServer};

pub use self::selection::Selection;
use super::pending::Pending;
use super::profile::PendingProfile;
use super::rules::PendingRules;
use super::server::PendingServer;
use super::server_program::resolve_server;
use super::settings::PendingSettings;
use crate::admin::Admin;

/// What a confirmation did with one entry.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Confirmed,
    /// It allows no more than its confirmed version, and got the seal without a prompt.
    Narrowed,
    /// Its approval is now deny, and it was withdrawn from running vaults.
    Denied,
    /// It was deleted from config.toml. Its seals are destroyed, and running vaults have given it up.
    Removed,
    /// With the reason.
    NotConfirmed(String),
}

/// Is told each outcome as soon as it is known, which for a narrowing is before the prompt.
type Report<'a> = &'a mut dyn FnMut(&EntryId, Outcome);

impl Admin<'_> {
    /// Confirms the selected entries that are new or changed. `report` is never called if there are none.
    pub fn confirm(&self, selection: &Selection<'_>, report: Report<'_>) -> Result<()> {
        let catalog = selection.catalog;
        if selection.has_no_names() {
            self.withdraw_deleted_servers_and_profiles(selection, report)?;
            self.withdraw_deleted_presets(catalog, report)?;
        }
        let presets = self.pending_presets(selection, report)?;
        let resolved = self.resolve_servers(selection)?;
        let servers = self.pending_servers(selection, &resolved, report)?;
        let mut profiles = Vec::from_iter(self.unconfirmed_profiles(catalog)?.into_iter().map(PendingProfile::new));
        profiles.retain(|profile| selection.includes(&profile.id()));
        let settings = self.pending_settings(selection);

        let mut pending: Vec<&dyn Pending> = Vec::new();
        pending.extend(presets.iter().map(|preset| preset as &dyn Pending));
        pending.extend(servers.iter().map(|server| server as &dyn Pending));
        pending.extend(profiles.iter().map(|profile| profile as &dyn Pending));
        // The settings come last, since a Telegram bot that does not work must not hold up the other entries.
        pending.extend(settings.iter().map(|settings| settings as &dyn Pending));
        if !pending.is_empty() {
            self.confirm_and_report(&pending, report)?;
        }
        match &catalog.settings {
            Err(problem) if selection.includes(&EntryId::Settings) => {
                bail!("Not confirmed: {}: {problem}", EntryId::Settings.in_words())
            }
            _ => Ok(()),
        }
    }

    fn confirm_and_report(&self, pending: &[&dyn Pending], report: Report<'_>) -> Result<()> {
        let result = self.ask_and_seal(pending);
        let mut not_confirmed = 0;
        for entry in pending {
            match &result {
                // The entries before the one that failed are sealed.
                Err(error) if !entry.is_in_force(self)? => {
                    not_confirmed += 1;
                    report(&entry.id(), Outcome::NotConfirmed(format!("{error:#}")));
                }
                _ => report(&entry.id(), Outcome::Confirmed),
            }
        }
        ensure!(not_confirmed == 0, "{not_confirmed} of {} not confirmed", pending.len());
        result
    }

    /// A server's secrets stay in the store, since nobody is asked and a deleted secret cannot be brought back.
    fn withdraw_deleted_servers_and_profiles(&self, selection: &Selection<'_>, report: Report<'_>) -> Result<()> {
        let mut absent = self.seals()?.servers_and_profiles();
        absent.retain(|entry| selection.includes(entry) && !selection.catalog.has_entry(entry));
        if absent.is_empty() {
            return Ok(());
        }
        // Another command may have added an entry since. It writes the config before the seal, so this order sees it.
        let catalog = Catalog::read(self.home())?;
        absent.retain(|entry| !catalog.has_entry(entry));
        for entry in absent {
            // A server's pins go with it, which is too much to lose to a typo.
            if catalog.may_hide_entries || !self.home().config_file().exists() {
                self.terminal.warn(&format!(
                    "{} stays confirmed although it is not found, since config.toml is missing or a part of it is not \
                     understood. Mend that, then run this again",
                    entry.in_words()
                ));
                continue;
            }
            match &entry {
                EntryId::Server(name) => self.withdraw_server(name)?,
                EntryId::Profile(name) => self.withdraw_profile(name)?,
                EntryId::Preset(_) | EntryId::Settings => continue,
            }
            report(&entry, Outcome::Removed);
        }
        Ok(())
    }

    fn withdraw_deleted_presets(&self, catalog: &Catalog, report: Report<'_>) -> Result<()> {
        for name in self.seals()?.preset_names() {
            let is_loaded = catalog.by_stored_name(&name).is_some();
            if !is_loaded && catalog.disabled.iter().all(|disabled| disabled.name != name) {
                let entry = EntryId::Preset(name);
                self.narrow(&entry, Narrowing::Remove, None)?;
                report(&entry, Outcome::Removed);
            }
        }
        Ok(())
    }

    fn pending_presets<'a>(&self, selection: &Selection<'a>, report: Report<'_>) -> Result<Vec<PendingRules<'a>>> {
        let catalog = selection.catalog;
        let mut pending = Vec::new();
        for rules in catalog.presets().filter(|rules| selection.includes(&rules.id())) {
            let entry = rules.id();
            let (is_sealed, is_named) = (self.is_sealed(rules.as_ref())?, selection.names(&entry));
            if is_named || !is_sealed {
                self.warn_of_missing_secrets(&entry, rules.preset.secrets());
            }
            if is_sealed {
                continue;
            }
            let is_denied = rules.preset.rules.approval == Approval::Deny;
            if self.transfer_seal_if_narrower(catalog, rules)? {
                report(&entry, Outcome::Narrowed);
            } else if is_denied && self.seals()?.preset_names().iter().any(|sealed| sealed == rules.name()) {
                self.narrow(&entry, Narrowing::Deny, None)?;
                report(&entry, Outcome::Denied);
            } else if is_named || !is_denied {
                pending.push(PendingRules { catalog, rules });
            }
        }
        Ok(pending)
    }

    fn warn_of_missing_secrets(&self, entry: &EntryId, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        for secret in secrets {
            let secret = secret.as_ref();
            if matches!(self.has_secret(secret), Ok(false)) {
                self.terminal.warn(&format!("{}: {}", entry.in_words(), missing_secret(secret)));
            }
        }
    }

    fn resolve_servers<'a>(&self, selection: &Selection<'a>) -> Result<Vec<WrappedServer<'a>>> {
        let mut resolved = Vec::new();
        for server in &selection.catalog.servers {
            let entry = EntryId::server(&server.name);
            if selection.includes(&entry) {
                let wrapped = resolve_server(selection.catalog, &server.name);
                resolved.extend(self.unless_broken(selection, &entry, wrapped)?);
            }
        }
        Ok(resolved)
    }

    fn pending_servers<'a>(
        &self,
        selection: &Selection<'a>,
        servers: &'a [WrappedServer<'a>],
        report: Report<'_>,
    ) -> Result<Vec<PendingServer<'a>>> {
        let Some(expected_starts) = selection.expected_starts else { return Ok(Vec::new()) };
        let mut pending = Vec::new();
        for wrapped in servers {
            let entry = wrapped.guard.id();
            let was_sealed = self.is_server_sealed(wrapped)?;
            let is_sealed = self.seal_server_if_narrower(selection.catalog, wrapped)?;
            if is_sealed && !was_sealed {
                report(&entry, Outcome::Narrowed);
            }
            let is_named = selection.names(&entry);
            if is_named || !was_sealed {
                self.warn_of_missing_secrets(&entry, wrapped.server.all_secrets());
            }
            if !is_named && wrapped.guard.preset.rules.approval == Approval::Deny {
                continue;
            }
            // The expected starts depend on this command's own directory and variables. A confirmed server that the
            // owner did not name is not widened by those: only a start that was refused is waiting for an answer.
            let starts = if is_named || !is_sealed {
                expected_starts(self, wrapped)
            } else {
                Ok(Vec::from_iter(starts::last_refused(self.home(), entry.name())))
            };
            let server = starts.and_then(|starts| self.pending_server(selection.catalog, wrapped, &starts));
            pending.extend(self.unless_broken(selection, &entry, server)?.flatten());
        }
        Ok(pending)
    }

    /// A fault in an entry is an error if the owner named the entry. Otherwise it is a warning, and the rest go on.
    fn unless_broken<T>(&self, selection: &Selection<'_>, entry: &EntryId, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if !selection.names(entry) => {
                self.terminal.warn(&format!("{} is left out: {error:#}", entry.in_words()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn pending_settings<'a>(&self, selection: &Selection<'a>) -> Option<PendingSettings<'a>> {
        match &selection.catalog.settings {
            Ok(settings) if selection.includes(&EntryId::Settings) && settings != self.settings_in_force() => {
                Some(PendingSettings(settings))
            }
            _ => {
                self.terminal.warn_of_each(self.warnings(selection.catalog));
                None
            }
        }
    }
}
