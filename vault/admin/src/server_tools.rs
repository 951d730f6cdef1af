//! A guarded server's pinned tools, and how those that it last listed differ.

use anyhow::Result;
use policy::guard_name;
use protocol::json::Json;
use protocol::prompt::Field;
use state::audit::{Control, Decision, Record};
use state::pins::{self, Pins, Tools};
use vault::WrappedServer;

use crate::admin::Admin;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolState {
    Pinned,
    New,
    Changed,
    /// It is pinned, and was not in the last list. Another client may still be offered it.
    Absent,
}

/// What the owner is asked to pin.
pub(crate) struct NewPins {
    pins: Pins,
    pub differences: Vec<Field>,
}

impl Admin<'_> {
    /// By the tools' names. Empty until a client has listed them.
    pub fn tool_states(&self, server: &str) -> Result<Vec<(String, ToolState)>> {
        let (pinned, seen) = (self.pinned(server)?.unwrap_or_default(), pins::last_seen(self.home(), server));
        let mut states = Vec::new();
        for (name, text) in &seen {
            let state =
                pinned.get(name).map(|pinned| if pinned == text { ToolState::Pinned } else { ToolState::Changed });
            states.push((name.clone(), state.unwrap_or(ToolState::New)));
        }
        states.extend(pinned.into_keys().filter(|name| !seen.contains_key(name)).map(|name| (name, ToolState::Absent)));
        states.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(states)
    }

    /// `None` if the server has pins already.
    pub(crate) fn first_pins(&self, wrapped: &WrappedServer<'_>) -> Result<Option<NewPins>> {
        let lacks_pins = self.pinned(&wrapped.server.name)?.is_none();
        let differences = vec![Field::new("Pins", "the first list of tools that it gives will be pinned")];
        Ok(lacks_pins.then_some(NewPins { pins: Pins::Awaited, differences }))
    }

    /// `None` if every tool of the last list is pinned as it is.
    pub(crate) fn pins_as_last_listed(&self, wrapped: &WrappedServer<'_>) -> Result<Option<NewPins>> {
        let server = &wrapped.server.name;
        let seen = pins::last_seen(self.home(), server);
        if seen.is_empty() {
            return self.first_pins(wrapped);
        }
        let mut tools = self.pinned(server)?.unwrap_or_default();
        let mut differences = Vec::new();
        for (name, text) in seen {
            match tools.insert(name.clone(), text.clone()) {
                None => differences.extend(describe_new(&name, &text)),
                Some(earlier) if earlier != text => differences.extend(describe_change(&name, &earlier, &text)),
                Some(_) => {}
            }
        }
        Ok((!differences.is_empty()).then_some(NewPins { pins: Pins::Pinned(tools), differences }))
    }

    pub(crate) fn pin(&self, server: &str, new: NewPins, decision: Decision) -> Result<()> {
        let _one_at_a_time = self.home().lock("pins")?;
        let summary = match &new.pins {
            // Another start may have been first, and have pinned a list since.
            Pins::Awaited if self.pinned(server)?.is_some() => return Ok(()),
            Pins::Awaited => "the first list will be pinned".to_owned(),
            Pins::Pinned(tools) => format!("new or changed tools are pinned (tools: {})", tools.len()),
        };
        let record = Record::control(Control::PinTools, &guard_name(server), &summary).decided(decision);
        self.record(record.with_seal(&new.pins.write(self.home(), server, &self.keys)?))
    }

    /// `None` if no pins are sealed, and empty while the first list is awaited.
    fn pinned(&self, server: &str) -> Result<Option<Tools>> {
        Ok(Pins::read(self.home(), server, &self.seals()?, &self.keys).map(|pins| match pins {
            Pins::Awaited => Tools::new(),
            Pins::Pinned(tools) => tools,
        }))
    }
}

fn describe_new(name: &str, text: &str) -> Vec<Field> {
    let mut fields = vec![Field::new("New tool", name)];
    fields.extend(parts_of(text).into_iter().map(|part| Field::new("Is", part)));
    fields
}

fn describe_change(name: &str, earlier: &str, text: &str) -> Vec<Field> {
    let (old, new) = (parts_of(earlier), parts_of(text));
    let mut fields = vec![Field::new("Changed tool", name)];
    fields.extend(old.iter().filter(|part| !new.contains(part)).map(|part| Field::new("Was", part)));
    fields.extend(new.iter().filter(|part| !old.contains(part)).map(|part| Field::new("Is", part)));
    fields
}

/// One for the description, one for each schema, and so on. Together they are all of `text`.
fn parts_of(text: &str) -> Vec<String> {
    match Json::parse(text).filter(|json| json.text().starts_with('{')) {
        Some(json) => json.entries().map(|(key, value)| format!("{key} = {}", value.text())).collect(),
        None => vec![text.to_owned()],
    }
}
