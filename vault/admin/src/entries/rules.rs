//! The seal on a preset, or on a server's rules. Both are a `LoadedPreset`, and both can change while vaults run.

use std::sync::Arc;

use anyhow::Result;
use config::prompts::whole_preset;
use config::{Change, describe};
use jiff::Timestamp;
use policy::{Approval, Effect, EntryId};
use protocol::prompt::Field;
use protocol::text::without_queries;
use state::audit::{Control, Decision, Position, Record};
use state::seals::Seals;
use vault::{Catalog, LoadedPreset};

use super::pending::{Description, Layout, Pending, describe_change};
use crate::admin::Admin;

pub(super) struct PendingRules<'a> {
    /// The config in which the confirmed version is looked for. After an edit, it is the config before that edit.
    pub catalog: &'a Catalog,
    pub rules: &'a LoadedPreset,
}

impl Pending for PendingRules<'_> {
    fn id(&self) -> EntryId {
        self.rules.id()
    }

    fn describe(&self, admin: &Admin<'_>, layout: Layout) -> Result<Description> {
        let (name, preset) = (self.rules.name(), &self.rules.preset);
        let trust = admin.describe_trust(self.rules);
        let mut description = Description { question: format!("trust the preset {name}"), ..Description::default() };

        let confirmed = admin.confirmed_version(self.catalog, &self.id())?;
        let changes = confirmed.map(|confirmed| self.rules.changes_since(&confirmed)).unwrap_or_default();
        if changes.is_empty() {
            if layout == Layout::AmongOthers {
                description.widening.push(Field::new("New preset", name));
            }
            description.widening.extend(whole_preset(preset, &trust));
            return Ok(description);
        }
        for Change { effect, text } in changes {
            let text = if layout == Layout::Alone { text } else { format!("in {name}, {text}") };
            let lines = if effect == Effect::Widens { &mut description.widening } else { &mut description.narrowing };
            if layout == Layout::AmongOthers && lines.is_empty() {
                lines.push(Field::new("Changed preset", name));
            }
            lines.push(describe_change(Change { effect, text }));
        }
        let summary = format!("{trust}, with the approval {}", preset.rules.approval);
        let has_narrowing = !description.narrowing.is_empty();
        let last_lines = if has_narrowing { &mut description.narrowing } else { &mut description.widening };
        last_lines.push(match layout {
            Layout::Alone => Field::new("It", summary),
            Layout::AmongOthers => Field::new("Preset", format!("{name} {summary}")),
        });
        Ok(description)
    }

    fn record(&self, admin: &Admin<'_>) -> Record {
        let trust = self.rules.preset.inline_keys.hide_in(&admin.describe_trust(self.rules));
        let summary = format!("{} {}", self.rules.name(), without_queries(&trust));
        Record::control(Control::ConfirmPreset, "mcp-warden", &summary)
    }

    fn conflict_with(&self, _admin: &Admin<'_>, changed: &[String]) -> Result<Option<EntryId>> {
        let conflict = self.rules.with_bastions().find(|hop| changed.iter().any(|name| name == hop.name()));
        Ok(conflict.map(LoadedPreset::id))
    }

    fn seal(&self, admin: &Admin<'_>, decision: Decision) -> Result<()> {
        let file = self.catalog.file_to_publish(self.rules, Some(&admin.keys))?;
        let seal = Seals::seal_with(admin.home(), &admin.keys, self.rules, Some(&file))?;
        admin.record(self.record(admin).decided(decision).with_seal(&seal))
    }

    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool> {
        admin.is_sealed(self.rules)
    }
}

impl Admin<'_> {
    /// Reads the seals once, and returns a test of whether a preset's seal holds.
    pub fn seal_checker(&self) -> Result<impl Fn(&LoadedPreset) -> bool> {
        let seals = self.seals()?;
        Ok(move |loaded: &LoadedPreset| seals.holds(&self.keys, loaded))
    }

    /// The presets that could be called and whose seal does not hold.
    pub fn unconfirmed_presets(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let is_sealed = self.seal_checker()?;
        let callable = catalog.presets().filter(|loaded| loaded.preset.rules.approval != Approval::Deny);
        Ok(callable.filter(|loaded| !is_sealed(loaded)).map(|loaded| loaded.name().to_owned()).collect())
    }

    /// The version of the entry's rules that the seal covers. After an unconfirmed edit, it is not the catalog's own.
    pub fn confirmed_version(&self, catalog: &Catalog, entry: &EntryId) -> Result<Option<Arc<LoadedPreset>>> {
        let is_sealed = self.seal_checker()?;
        let in_file = catalog.rules_of(entry).cloned();
        let published = catalog.published(&entry.to_string()).ok();
        Ok(in_file.into_iter().chain(published).find(|version| is_sealed(version)))
    }

    /// When the preset was last revoked, unless it was confirmed since.
    pub fn revoked_at(&self, name: &str) -> Result<Option<Timestamp>> {
        Ok(self.log.narrowings(&self.keys, &Position::default())?.revoked_at.remove(name))
    }

    /// Says which secret goes where. A secret's name that may be a pasted key is not repeated.
    pub fn describe_trust(&self, loaded: &LoadedPreset) -> String {
        describe::trust_with(&loaded.preset, &|secret| {
            let is_pasted_key = detect::looks_like_a_key(secret) && !self.keys.has_secret(secret);
            if is_pasted_key { "(one that is not stored)".to_owned() } else { secret.to_owned() }
        })
    }
}
