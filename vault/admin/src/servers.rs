//! Wrapped servers: sealing each with its program, its rules and its tools, and getting the secrets that it starts with.

use anyhow::{Context, Result, ensure};
use policy::change::Effect;
use policy::prompts::{PARTLY_HIDDEN, whole_preset};
use policy::{Server, guard_name};
use protocol::prompt::{Field, Prompt};
use secrecy::SecretString;
use state::audit::{Control, Decision, Record};
use state::lock::Narrowing;
use state::pins::Pins;
use state::seals::{Seals, preset_seal_name, server_seal_name};
use vault::{Catalog, Confirmed, LoadedPreset, WrappedServer, confirmed_secrets};

use crate::admin::Admin;
use crate::consent::Presence;
use crate::presets::{Edited, narrow};
use crate::server_tools::NewPins;

impl Admin<'_> {
    /// What is started, and the server's rules. Its tools have a seal of their own.
    pub fn is_server_sealed(&self, wrapped: &WrappedServer<'_>) -> Result<bool> {
        let seals = self.seals()?;
        Ok(seals.holds(&self.keys, &wrapped.without_rules())
            || seals.holds(&self.keys, wrapped) && seals.holds(&self.keys, wrapped.guard.as_ref()))
    }

    /// Asks about all that is new or changed, its tools too. With nothing, it does nothing.
    pub fn confirm_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>) -> Result<()> {
        let is_sealed = self.take_up_narrowing(catalog, wrapped)?;
        let pins = self.pins_as_last_listed(wrapped)?;
        if is_sealed && pins.is_none() {
            return Ok(());
        }
        self.ask_about_server(catalog, wrapped, pins, Presence::Optional)
    }

    /// Seals a server whose rules allow no more than the confirmed ones, or that was confirmed with no rules at all.
    /// Returns whether it is sealed now.
    pub fn take_up_narrowing(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>) -> Result<bool> {
        let seals = self.seals()?;
        let guard = &wrapped.guard;
        if seals.holds(&self.keys, &wrapped.without_rules()) {
            self.seal_server(catalog, wrapped, self.first_pins(wrapped)?, Decision::Auto)?;
        } else if let Some(before) = self.confirmed_version(catalog, guard.name())?
            && !before.is_same_as(guard)
            && guard.only_narrows(&before)
        {
            let edited = Edited { before: &before, after: guard, catalog };
            narrow(self.home(), Some(self), guard.name(), Narrowing::Tighten, Some(edited))?;
        }
        self.is_server_sealed(wrapped)
    }

    fn ask_about_server(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        pins: Option<NewPins>,
        presence: Presence,
    ) -> Result<()> {
        let asked_in = self.log.generation()?;
        let prompt = self.prompt_for_server(catalog, wrapped, pins.as_ref())?;
        let decision = self.consent_as_decision(record_of(wrapped), prompt, presence)?;
        let endings = self.log.endings_since(asked_in)?;
        let guard = guard_name(&wrapped.server.name);
        let was_changed = endings.withdrawn.contains(&guard) || endings.changed.contains(&guard);
        // Two clients that start it at once both ask, and the second yes undoes nothing.
        ensure!(
            !was_changed || self.is_server_sealed(wrapped)?,
            "the server changed meanwhile, and this yes would undo that. Run the command again"
        );
        self.seal_server(catalog, wrapped, pins, decision)
    }

    fn seal_server(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        pins: Option<NewPins>,
        decision: Decision,
    ) -> Result<()> {
        let seals = self.seals()?;
        if !seals.holds(&self.keys, wrapped.guard.as_ref()) {
            self.seal_preset(catalog, &wrapped.guard, decision)?;
        }
        if let Some(pins) = pins {
            self.pin(&wrapped.server.name, pins, decision)?;
        }
        if seals.holds(&self.keys, wrapped) {
            return Ok(());
        }
        self.record(record_of(wrapped).decided(decision).with_seal(&Seals::seal(self.home(), &self.keys, wrapped)?))
    }

    fn prompt_for_server(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        pins: Option<&NewPins>,
    ) -> Result<Prompt> {
        let (seals, name) = (self.seals()?, &wrapped.server.name);
        let mut fields = Vec::new();
        let mut question = format!("accept the changes to server {name}");
        if !seals.holds(&self.keys, wrapped) {
            question = format!("give secrets to the new or changed server {name}");
            fields.extend(wrapped.program.as_ref().map(|_| Field::new("Program", wrapped.what_runs())));
            fields.extend(wrapped.server.describe());
        }
        fields.extend(self.describe_rules(catalog, &wrapped.guard, fields.is_empty())?);
        fields.extend(pins.iter().flat_map(|pins| pins.differences.clone()));

        let mut hidden = confirmed_secrets(catalog, &seals, &self.keys);
        hidden.extend(wrapped.server.all_secrets());
        let mut prompt = Prompt::new(&format!("mcp-warden: {question}?"));
        for field in fields {
            let shown = self.keys.scrub_for_owner(&field.value, |name| hidden.contains(name));
            if shown != field.value {
                prompt = prompt.field("Warning", PARTLY_HIDDEN);
            }
            prompt = prompt.field(field.label, &shown);
        }
        Ok(prompt)
    }

    fn describe_rules(&self, catalog: &Catalog, guard: &LoadedPreset, only_changes: bool) -> Result<Vec<Field>> {
        let Some(confirmed) = self.confirmed_version(catalog, guard.name())?.filter(|_| only_changes) else {
            return Ok(whole_preset(&guard.preset, &self.describe_trust(guard)));
        };
        let label = |effect| if effect == Effect::Widens { "Widens" } else { "Narrows" };
        Ok(guard
            .changes_since(&confirmed)
            .into_iter()
            .map(|change| Field::new(label(change.effect), change.text))
            .collect())
    }

    /// Deletes the server's secrets, destroys its seals, and takes it away from running sessions.
    pub fn forget_server(&self, name: &str) -> Result<()> {
        let guard = guard_name(name);
        if self.seals()?.has(&preset_seal_name(&guard)) {
            narrow(self.home(), Some(self), &guard, Narrowing::Remove, None)?;
            let pins = Pins::remove(self.home(), name);
            self.record(Record::control(Control::PinTools, &guard, "the pins are removed").with_seal(&pins))?;
        }
        for secret in self.secret_names()? {
            if secret.starts_with(&Server::secret_name(name, "")) {
                self.remove_secret(&secret)?;
            }
        }
        let seal = Seals::destroy(self.home(), &server_seal_name(name));
        self.record(Record::control(Control::RemoveServer, "mcp-warden", name).with_seal(&seal))
    }

    /// For `run`: the server's own variables. The owner is asked first if it is new or changed.
    pub fn start_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>) -> Result<Vec<(String, SecretString)>> {
        let mut confirmed = Confirmed::Earlier;
        // Under a lock the owner is not asked, and the gate refuses.
        if self.lock_in_force()?.is_none() && !self.take_up_narrowing(catalog, wrapped)? {
            let asked = self.ask_about_server(catalog, wrapped, self.first_pins(wrapped)?, Presence::Required);
            asked.with_context(|| wrapped.unconfirmed_reason())?;
            confirmed = Confirmed::ForThisStart;
        }
        vault::secrets_for_server(self.home(), wrapped, confirmed)
    }
}

fn record_of(wrapped: &WrappedServer<'_>) -> Record {
    Record::control(
        Control::ConfirmServer,
        "mcp-warden",
        &format!("{} runs {}", wrapped.server.name, wrapped.what_runs()),
    )
}
