//! Wrapped servers: sealing each with its program, its rules and its tools, and getting the secrets that it starts with.

use std::fs::File;

use anyhow::{Context, Result, ensure};
use config::describe;
use config::prompts::{PARTLY_HIDDEN, whole_preset};
use policy::{Effect, Server, guard_name};
use protocol::prompt::{Field, Prompt};
use protocol::text::visible;
use secrecy::SecretString;
use state::audit::{Control, Decision, Position, Record};
use state::lock::Narrowing;
use state::pins::Pins;
use state::seals::{Seals, preset_seal_name, server_seal_name};
use state::starts::{self, Start};
use vault::{Catalog, Confirmed, LoadedPreset, WrappedServer, confirmed_secrets};

use crate::admin::Admin;
use crate::consent::Presence;
use crate::presets::{Edited, narrow};
use crate::server_starts;
use crate::server_tools::NewPins;

/// What a yes seals beside the entry and its rules.
struct New {
    pins: Option<NewPins>,
    starts: Vec<Start>,
}

impl Admin<'_> {
    /// What is started, and the server's rules. Its tools have a seal of their own.
    pub fn is_server_sealed(&self, wrapped: &WrappedServer<'_>) -> Result<bool> {
        let seals = self.seals()?;
        Ok(self.is_sealed_without_rules(&seals, wrapped)?
            || seals.holds(&self.keys, wrapped) && seals.holds(&self.keys, wrapped.guard.as_ref()))
    }

    /// Such a seal allows everything. A narrowing cannot always replace it, so it ends with any later word on the rules.
    fn is_sealed_without_rules(&self, seals: &Seals, wrapped: &WrappedServer<'_>) -> Result<bool> {
        if !seals.holds(&self.keys, &wrapped.without_rules()) {
            return Ok(false);
        }
        let narrowings = self.log.narrowings(&self.keys, &Position::default())?;
        let has_newer_rules = narrowings.has_newer_rules.contains(&server_seal_name(&wrapped.server.name));
        Ok(!has_newer_rules || seals.holds(&self.keys, wrapped.guard.as_ref()))
    }

    /// Asks about all that is new or changed: its tools too, and the `expected` starts. With nothing, it does nothing.
    pub fn confirm_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, expected: &[Start]) -> Result<()> {
        let is_sealed = self.take_up_narrowing(catalog, wrapped)?;
        let new = New { pins: self.pins_as_last_listed(wrapped)?, starts: self.new_starts(wrapped, expected)? };
        // Whatever the answer, so that a start which the owner does not want is not in the way of the next yes.
        starts::forget_refused(self.home(), &wrapped.server.name);
        if is_sealed && new.pins.is_none() && new.starts.is_empty() {
            return Ok(());
        }
        // Starts come from outside config.toml, so the owner may never have seen them.
        let is_worth_a_look = !new.starts.is_empty() && self.terminal.is_present();
        let shown = server_starts::describe(&new.starts);
        self.ask_about_server(
            catalog,
            wrapped,
            new,
            if is_worth_a_look { Presence::Required } else { Presence::Optional },
        )?;
        for field in shown.iter().filter(|_| !is_worth_a_look) {
            self.terminal.tell(&format!("{}: {}", field.label, visible(&field.value)));
        }
        Ok(())
    }

    /// Seals a server whose rules allow no more than the confirmed ones, or that was confirmed with no rules at all.
    /// Returns whether it is sealed now.
    pub fn take_up_narrowing(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>) -> Result<bool> {
        let seals = self.seals()?;
        let guard = &wrapped.guard;
        if self.is_sealed_without_rules(&seals, wrapped)? {
            self.seal_server(
                catalog,
                wrapped,
                New { pins: self.first_pins(wrapped)?, starts: Vec::new() },
                Decision::Auto,
            )?;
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
        new: New,
        presence: Presence,
    ) -> Result<()> {
        let asked_in = self.log.generation()?;
        let prompt = self.prompt_for_server(catalog, wrapped, &new)?;
        let decision = self.consent_as_decision(record_of(wrapped), prompt, presence)?;
        let endings = self.log.endings_since(asked_in)?;
        let guard = guard_name(&wrapped.server.name);
        let was_changed = endings.withdrawn.contains(&guard) || endings.changed.contains(&guard);
        // Two clients that start it at once both ask, and the second yes undoes nothing.
        ensure!(
            !was_changed || self.is_server_sealed(wrapped)?,
            "the server changed meanwhile, and this yes would undo that. Run the command again"
        );
        self.seal_server(catalog, wrapped, new, decision)
    }

    fn seal_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, new: New, decision: Decision) -> Result<()> {
        let seals = self.seals()?;
        if !seals.holds(&self.keys, wrapped.guard.as_ref()) {
            self.seal_preset(catalog, &wrapped.guard, decision)?;
        }
        if let Some(pins) = new.pins {
            self.pin(&wrapped.server.name, pins, decision)?;
        }
        self.seal_starts(wrapped, &new.starts, decision)?;
        if seals.holds(&self.keys, wrapped) {
            return Ok(());
        }
        self.record(record_of(wrapped).decided(decision).with_seal(&Seals::seal(self.home(), &self.keys, wrapped)?))
    }

    fn prompt_for_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, new: &New) -> Result<Prompt> {
        let (seals, name) = (self.seals()?, &wrapped.server.name);
        let mut fields = Vec::new();
        let mut question = format!("accept the changes to server {name}");
        if !seals.holds(&self.keys, wrapped) {
            question = format!("give secrets to the new or changed server {name}");
            fields.extend(wrapped.program.as_ref().map(|_| Field::new("Program", wrapped.what_runs())));
            fields.extend(describe::server(&wrapped.server));
        }
        fields.extend(self.describe_rules(catalog, &wrapped.guard, fields.is_empty())?);
        fields.extend(server_starts::describe(&new.starts));
        fields.extend(new.pins.iter().flat_map(|pins| pins.differences.clone()));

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
        if let Some(seal) = starts::remove(self.home(), name, &self.seals()?) {
            let summary = format!("the starts of {name} are forgotten");
            self.record(Record::control(Control::RemoveServer, "mcp-warden", &summary).with_seal(&seal))?;
        }
        let seal = Seals::destroy(self.home(), &server_seal_name(name));
        self.record(Record::control(Control::RemoveServer, "mcp-warden", name).with_seal(&seal))
    }

    /// For `run`: the server's own variables. The owner is asked first if it, or this start of it, is new or changed.
    /// `paused_edits` has been held since `catalog` was read, and is let go before any wait.
    pub fn start_server(
        &self,
        catalog: &Catalog,
        wrapped: &WrappedServer<'_>,
        start: &Start,
        paused_edits: Option<File>,
    ) -> Result<Vec<(String, SecretString)>> {
        let mut confirmed = Confirmed::Earlier;
        // Under a lock the owner is not asked, and the gate refuses.
        if self.lock_in_force()?.is_none() {
            let is_sealed = self.take_up_narrowing(catalog, wrapped)?;
            drop(paused_edits);
            if !is_sealed || !self.is_start_confirmed(wrapped, start)? {
                let asked = self.ask_about_start(catalog, wrapped, start);
                asked.with_context(|| {
                    if is_sealed { unconfirmed_start(wrapped, start) } else { wrapped.unconfirmed_reason() }
                })?;
                confirmed = Confirmed::ForThisStart;
            }
        }
        let secrets = vault::secrets_for_server(self.home(), wrapped, confirmed)?;
        // The lock may have been lifted between the look above and the gate's.
        ensure!(self.is_start_confirmed(wrapped, start)?, unconfirmed_start(wrapped, start));
        Ok(secrets)
    }

    fn ask_about_start(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, start: &Start) -> Result<()> {
        let name = &wrapped.server.name;
        let new =
            New { pins: self.first_pins(wrapped)?, starts: self.new_starts(wrapped, std::slice::from_ref(start))? };
        if !new.starts.is_empty() {
            starts::note_refused(self.home(), name, start)?;
        }
        self.ask_about_server(catalog, wrapped, new, Presence::Required)?;
        starts::forget_refused(self.home(), name);
        Ok(())
    }
}

fn unconfirmed_start(wrapped: &WrappedServer<'_>, start: &Start) -> String {
    let (name, what) = (&wrapped.server.name, visible(&server_starts::names_in(start)));
    format!(
        "server `{name}` was started with {what}, in a way that the user has not confirmed. \
         It gets no secret that way until `mcp-warden server confirm {name}`"
    )
}

fn record_of(wrapped: &WrappedServer<'_>) -> Record {
    Record::control(
        Control::ConfirmServer,
        "mcp-warden",
        &format!("{} runs {}", wrapped.server.name, wrapped.what_runs()),
    )
}
