//! The seals of a wrapped server. There are four: on its program, its rules, its pinned tools and its starts.

use anyhow::Result;
use config::describe;
use config::prompts::{PARTLY_HIDDEN, whole_preset};
use policy::{Approval, EntryId, Server};
use protocol::prompt::Field;
use protocol::text::visible;
use state::audit::{Control, Decision, Position, Record};
use state::lock::Narrowing;
use state::pins::Pins;
use state::seal_name;
use state::seals::{Sealable, Seals};
use state::starts::{self, Start};
use vault::{Catalog, WrappedServer, confirmed_secrets};

use super::pending::{Description, Layout, Pending, describe_change};
use super::rules::PendingRules;
use super::server_program::resolve_server;
use super::server_starts;
use super::server_tools::NewPins;
use crate::admin::Admin;
use crate::consent::Presence;

/// A server of which the program, the rules, the tools or a start is new or changed.
pub(super) struct PendingServer<'a> {
    pub catalog: &'a Catalog,
    pub wrapped: &'a WrappedServer<'a>,
    pub pins: Option<NewPins>,
    pub starts: Vec<Start>,
    pub presence: Presence,
}

impl Pending for PendingServer<'_> {
    fn id(&self) -> EntryId {
        self.wrapped.guard.id()
    }

    /// A server's lines stay together below its heading, even those that narrow.
    fn describe(&self, admin: &Admin<'_>, layout: Layout) -> Result<Description> {
        let (server, rules) = (self.wrapped.server, &self.wrapped.guard);
        let name = &server.name;
        let mut fields = Vec::new();
        let mut question = format!("accept the changes to server {name}");
        if !admin.is_sealed(self.wrapped)? {
            question = format!("give secrets to the new or changed server {name}");
            if self.wrapped.program.is_some() {
                fields.push(Field::new("Program", self.wrapped.what_runs()));
            }
            fields.extend(describe::server(server));
        }
        // A new program is shown with all its rules.
        let confirmed_rules = admin.confirmed_version(self.catalog, &self.id())?.filter(|_| fields.is_empty());
        match confirmed_rules {
            Some(confirmed) => fields.extend(rules.changes_since(&confirmed).into_iter().map(describe_change)),
            None => fields.extend(whole_preset(&rules.preset, &admin.describe_trust(rules))),
        }
        fields.extend(server_starts::describe(&self.starts));
        fields.extend(self.pins.iter().flat_map(|pins| pins.differences.clone()));

        let heading = (layout == Layout::AmongOthers).then(|| Field::new("Wrapped server", name));
        let widening = heading.into_iter().chain(self.without_secrets(admin, fields)?).collect();
        Ok(Description { question, widening, ..Description::default() })
    }

    fn presence(&self) -> Presence {
        self.presence
    }

    fn record(&self, _admin: &Admin<'_>) -> Record {
        let summary = format!("{} runs {}", self.wrapped.server.name, self.wrapped.what_runs());
        Record::control(Control::ConfirmServer, "mcp-warden", &summary)
    }

    fn conflict_with(&self, admin: &Admin<'_>, changed: &[String]) -> Result<Option<EntryId>> {
        let Some(conflict) = self.rules().conflict_with(admin, changed)? else { return Ok(None) };
        // Two clients that start the server at once both ask, and the second yes undoes nothing.
        Ok((!admin.is_server_sealed(self.wrapped)?).then_some(conflict))
    }

    /// The program's seal comes last, so that a command which is cut short leaves a new server unconfirmed.
    fn seal(&self, admin: &Admin<'_>, decision: Decision) -> Result<()> {
        if !self.rules().is_in_force(admin)? {
            self.rules().seal(admin, decision)?;
        }
        if let Some(pins) = &self.pins {
            admin.pin(&self.wrapped.server.name, pins, decision)?;
        }
        admin.seal_starts(self.wrapped, &self.starts, decision)?;
        if !admin.is_sealed(self.wrapped)? {
            let seal = Seals::seal(admin.home(), &admin.keys, self.wrapped)?;
            admin.record(self.record(admin).decided(decision).with_seal(&seal))?;
        }
        // Starts are not in config.toml, and there may have been no prompt to show them.
        if self.presence == Presence::Optional && !self.starts.is_empty() {
            admin.terminal.tell(&format!("Server `{}` may now start as follows:", self.wrapped.server.name));
            for field in server_starts::describe(&self.starts) {
                admin.terminal.tell(&format!("  {}: {}", field.label, visible(&field.value)));
            }
        }
        Ok(())
    }

    fn is_in_force(&self, admin: &Admin<'_>) -> Result<bool> {
        let has_pins = self.pins.is_none() || admin.pins_as_last_listed(self.wrapped)?.is_none();
        let has_starts = admin.new_starts(self.wrapped, &self.starts)?.is_empty();
        Ok(has_pins && has_starts && admin.is_server_sealed(self.wrapped)?)
    }
}

impl PendingServer<'_> {
    fn rules(&self) -> PendingRules<'_> {
        PendingRules { catalog: self.catalog, rules: &self.wrapped.guard }
    }

    /// Hides the values of confirmed secrets and of the server's own, with a warning above each line that had one.
    fn without_secrets(&self, admin: &Admin<'_>, fields: Vec<Field>) -> Result<Vec<Field>> {
        let mut hidden = confirmed_secrets(self.catalog, &admin.seals()?, &admin.keys);
        hidden.extend(self.wrapped.server.all_secrets());
        let mut shown = Vec::new();
        for field in fields {
            let value = admin.keys.scrub_for_owner(&field.value, |name| hidden.contains(name));
            if value != field.value {
                shown.push(Field::new("Warning", PARTLY_HIDDEN));
            }
            shown.push(Field::new(field.label, value));
        }
        Ok(shown)
    }
}

impl Admin<'_> {
    /// Whether the seals on the server's program and rules hold. Its tools and starts are not considered.
    pub fn is_server_sealed(&self, wrapped: &WrappedServer<'_>) -> Result<bool> {
        let seals = self.seals()?;
        let has_both_seals = seals.holds(&self.keys, wrapped) && seals.holds(&self.keys, wrapped.guard.as_ref());
        Ok(has_both_seals || self.is_sealed_without_rules(&seals, wrapped)?)
    }

    /// The servers that could be called, and whose program, rules, tools or last refused start wait for the owner.
    /// A server whose program is missing cannot be confirmed, and is left out.
    pub fn unconfirmed_servers(&self, catalog: &Catalog) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for server in catalog.servers.iter().filter(|server| server.rules.rules.approval != Approval::Deny) {
            let Ok(wrapped) = resolve_server(catalog, &server.name) else { continue };
            let refused = Vec::from_iter(starts::last_refused(self.home(), &server.name));
            let is_waiting = !self.is_server_sealed(&wrapped)?
                || self.pins_as_last_listed(&wrapped)?.is_some_and(|pins| pins.changes_a_pin())
                || !self.new_starts(&wrapped, &refused)?.is_empty();
            if is_waiting {
                names.push(server.name.clone());
            }
        }
        Ok(names)
    }

    /// Whether the server has the seal that 0.7.0 and 0.8.0 gave to a server with no rules.
    ///
    /// That seal allows everything, and a narrowing cannot always replace it. So it stops counting as soon as the log
    /// has a later record about the server's rules, unless those rules are sealed.
    fn is_sealed_without_rules(&self, seals: &Seals, wrapped: &WrappedServer<'_>) -> Result<bool> {
        if !seals.holds(&self.keys, &wrapped.without_rules()) {
            return Ok(false);
        }
        let narrowings = self.log.narrowings(&self.keys, &Position::default())?;
        let has_newer_rules = narrowings.has_newer_rules.contains(&wrapped.seal_name());
        Ok(!has_newer_rules || seals.holds(&self.keys, wrapped.guard.as_ref()))
    }

    /// Seals what needs no approval: rules that allow no more than the confirmed ones, and the rules of a server that
    /// was confirmed with none. Returns whether the server is sealed afterwards.
    pub(super) fn seal_server_if_narrower(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>) -> Result<bool> {
        if self.is_sealed_without_rules(&self.seals()?, wrapped)? {
            let pins = self.first_pins(wrapped)?;
            let migrated = PendingServer { catalog, wrapped, pins, starts: Vec::new(), presence: Presence::Optional };
            migrated.seal(self, Decision::Auto)?;
        } else {
            self.transfer_seal_if_narrower(catalog, &wrapped.guard)?;
        }
        self.is_server_sealed(wrapped)
    }

    /// All that the owner has yet to confirm of a server, with the tools that it last listed and the `expected` starts.
    pub(super) fn pending_server<'a>(
        &self,
        catalog: &'a Catalog,
        wrapped: &'a WrappedServer<'a>,
        expected: &[Start],
    ) -> Result<Option<PendingServer<'a>>> {
        let is_sealed = self.seal_server_if_narrower(catalog, wrapped)?;
        let pins = self.pins_as_last_listed(wrapped)?;
        let starts = self.new_starts(wrapped, expected)?;
        // Whatever the answer will be, so that a start which the owner does not want cannot block the next yes.
        starts::forget_refused(self.home(), &wrapped.server.name);
        if is_sealed && pins.is_none() && starts.is_empty() {
            return Ok(None);
        }
        // Starts are not in config.toml, so an owner who is at the terminal is shown them in any case.
        let presence =
            if !starts.is_empty() && self.terminal.is_present() { Presence::Required } else { Presence::Optional };
        Ok(Some(PendingServer { catalog, wrapped, pins, starts, presence }))
    }

    /// Confirms one server, and does nothing if nothing of it is new or changed.
    pub fn confirm_server(&self, catalog: &Catalog, wrapped: &WrappedServer<'_>, expected: &[Start]) -> Result<()> {
        match self.pending_server(catalog, wrapped, expected)? {
            Some(server) => self.ask_and_seal(&[&server]),
            None => Ok(()),
        }
    }

    /// The names of the stored secrets that belong to a server, whether its entry still uses them or not.
    pub fn secrets_of_server(&self, name: &str) -> Result<Vec<String>> {
        let prefix = Server::secret_name(name, "");
        Ok(self.secret_names()?.into_iter().filter(|secret| secret.starts_with(&prefix)).collect())
    }

    /// Deletes the server's secrets, destroys its seals, and withdraws it from running sessions.
    pub(super) fn forget_server(&self, name: &str) -> Result<()> {
        self.withdraw_server(name)?;
        for secret in self.secrets_of_server(name)? {
            self.remove_secret(&secret)?;
        }
        Ok(())
    }

    /// Destroys the server's seals, and withdraws it from running sessions.
    /// The program's seal goes last, so that `confirm` finds and finishes a withdrawal that was cut short.
    pub(super) fn withdraw_server(&self, name: &str) -> Result<()> {
        let entry = EntryId::server(name);
        let stored_name = entry.to_string();
        if self.seals()?.has(&seal_name::of_rules(&stored_name)) {
            self.narrow(&entry, Narrowing::Remove, None)?;
            let pins = Pins::remove(self.home(), name);
            self.record(Record::control(Control::PinTools, &stored_name, "the pins are removed").with_seal(&pins))?;
        }
        if let Some(seal) = starts::remove(self.home(), name, &self.seals()?) {
            let summary = format!("the starts of {name} are forgotten");
            self.record(Record::control(Control::RemoveServer, "mcp-warden", &summary).with_seal(&seal))?;
        }
        let seal = Seals::destroy(self.home(), &stored_name);
        self.record(Record::control(Control::RemoveServer, "mcp-warden", name).with_seal(&seal))
    }
}
