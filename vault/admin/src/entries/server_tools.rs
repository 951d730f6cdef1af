//! A guarded server's pinned tools and instructions, and how the ones that it last listed differ from them.

use anyhow::Result;
use policy::EntryId;
use protocol::json::Json;
use protocol::prompt::Field;
use state::audit::{Control, Decision, Record};
use state::pins::{self, Pins, ToolPins, Tools};
use vault::WrappedServer;

use crate::admin::Admin;

/// Changed instructions are listed among the tools, under this name.
const INSTRUCTIONS: &str = "(instructions)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolState {
    Pinned,
    New,
    Changed,
    /// The tool is pinned, and was not in the last list. Another client may still be offered it.
    Absent,
}

/// What the owner is asked to pin. Where a field is `None`, its pin stays as it is, or is made by the first list.
#[derive(Default)]
pub(super) struct NewPins {
    tools: Option<Tools>,
    instructions: Option<String>,
    pub differences: Vec<Field>,
}

impl NewPins {
    /// False if it only says that the first list will be pinned.
    pub fn changes_a_pin(&self) -> bool {
        self.tools.is_some() || self.instructions.is_some()
    }
}

impl Admin<'_> {
    /// The state of each tool, sorted by name. It is empty until a client has listed the tools.
    pub fn tool_states(&self, server: &str) -> Result<Vec<(String, ToolState)>> {
        let (pinned, seen) = (self.pinned_tools(server)?, pins::last_seen(self.home(), server)?);
        let mut states = Vec::new();
        for (name, text) in &seen {
            let state = match pinned.get(name) {
                None => ToolState::New,
                Some(pinned) if pinned == text => ToolState::Pinned,
                Some(_) => ToolState::Changed,
            };
            states.push((name.clone(), state));
        }
        states.extend(pinned.into_keys().filter(|name| !seen.contains_key(name)).map(|name| (name, ToolState::Absent)));
        states.extend(self.changed_instructions(server)?.map(|_| (INSTRUCTIONS.to_owned(), ToolState::Changed)));
        states.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(states)
    }

    /// `None` if the server has pins already.
    pub(super) fn first_pins(&self, wrapped: &WrappedServer<'_>) -> Result<Option<NewPins>> {
        let lacks_pins = self.pins(&wrapped.server.name)?.is_none();
        let differences = vec![Field::new("Pins", "the first tools and instructions that it gives will be pinned")];
        Ok(lacks_pins.then_some(NewPins { differences, ..NewPins::default() }))
    }

    /// `None` if the last instructions, and every tool of the last list, are pinned as they are.
    pub(super) fn pins_as_last_listed(&self, wrapped: &WrappedServer<'_>) -> Result<Option<NewPins>> {
        let server = &wrapped.server.name;
        let mut tools = self.pinned_tools(server)?;
        let mut differences = Vec::new();
        for (name, text) in pins::last_seen(self.home(), server)? {
            match tools.insert(name.clone(), text.clone()) {
                None => differences.extend(describe_new(&name, &text)),
                Some(earlier) if earlier != text => differences.extend(describe_change(&name, &earlier, &text)),
                Some(_) => {}
            }
        }
        let mut new = NewPins { tools: (!differences.is_empty()).then_some(tools), instructions: None, differences };
        if let Some((earlier, text)) = self.changed_instructions(server)? {
            new.differences.push(Field::new("Changed", "its instructions to the model"));
            new.differences.extend((!earlier.is_empty()).then(|| Field::new("Was", earlier)));
            new.differences.push(Field::new("Is", &text));
            new.instructions = Some(text);
        }
        if new.differences.is_empty() { self.first_pins(wrapped) } else { Ok(Some(new)) }
    }

    pub(super) fn pin(&self, server: &str, new: &NewPins, decision: Decision) -> Result<()> {
        let _lock = self.home().lock("pins")?;
        // A session may have pinned its first list or instructions since the owner was asked.
        let earlier = self.pins(server)?;
        let summary = match (&new.tools, &new.instructions) {
            (None, None) if earlier.is_some() => return Ok(()),
            (None, None) => "the first list will be pinned".to_owned(),
            (None, Some(_)) => "changed instructions are pinned".to_owned(),
            (Some(tools), None) => format!("new or changed tools are pinned (tools: {})", tools.len()),
            (Some(tools), Some(_)) => format!("changed instructions and tools are pinned (tools: {})", tools.len()),
        };
        let earlier = earlier.unwrap_or_default();
        let pins = Pins {
            tools: new.tools.clone().map_or(earlier.tools, ToolPins::Pinned),
            instructions: new.instructions.clone().or(earlier.instructions),
        };
        let record =
            Record::control(Control::PinTools, &EntryId::server(server).to_string(), &summary).decided(decision);
        self.record(record.with_seal(&pins.write(self.home(), server, &self.keys)?))
    }

    /// `None` if no pins are sealed.
    fn pins(&self, server: &str) -> Result<Option<Pins>> {
        Pins::read(self.home(), server, &self.seals()?, &self.keys)
    }

    fn pinned_tools(&self, server: &str) -> Result<Tools> {
        Ok(match self.pins(server)?.unwrap_or_default().tools {
            ToolPins::Awaited => Tools::new(),
            ToolPins::Pinned(tools) => tools,
        })
    }

    /// The pinned instructions and the ones that the server last gave. `None` if no instructions are withheld.
    fn changed_instructions(&self, server: &str) -> Result<Option<(String, String)>> {
        let pinned = self.pins(server)?.and_then(|pins| pins.instructions).unwrap_or_default();
        let seen = pins::last_instructions(self.home(), server)?;
        Ok((!seen.is_empty() && seen != pinned).then_some((pinned, seen)))
    }
}

fn describe_new(name: &str, text: &str) -> Vec<Field> {
    let mut fields = vec![Field::new("New tool", name)];
    fields.extend(lines_of(text).into_iter().map(|part| Field::new("Is", part)));
    fields
}

fn describe_change(name: &str, earlier: &str, text: &str) -> Vec<Field> {
    let (old, new) = (lines_of(earlier), lines_of(text));
    let mut fields = vec![Field::new("Changed tool", name)];
    fields.extend(old.iter().filter(|part| !new.contains(part)).map(|part| Field::new("Was", part)));
    fields.extend(new.iter().filter(|part| !old.contains(part)).map(|part| Field::new("Is", part)));
    fields
}

/// A line for each member of a tool's JSON, such as its description and each schema. Together they are all of `text`.
fn lines_of(text: &str) -> Vec<String> {
    match Json::parse(text).filter(|json| json.text().starts_with('{')) {
        Some(json) => json.entries().map(|(key, value)| format!("{key} = {}", value.text())).collect(),
        None => vec![text.to_owned()],
    }
}
