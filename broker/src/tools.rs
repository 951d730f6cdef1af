//! The tools on offer, and turning a call of one into an operation.

use protocol::operation::{Action, Operation};
use protocol::policy::{self, Rules, exposed_tools};
use protocol::{limits, text};
use rmcp::model::Tool;

use crate::actions::{self, ReadAction};
use crate::arguments::Arguments;
use crate::definitions::{self, CommandTool};
use crate::incoming::RawArguments;

pub struct Tools {
    presets: Vec<Rules>,
    command_tools: Vec<CommandTool>,
}

/// A call as the broker understood it.
pub struct ToolCall {
    pub operation: Operation,
    /// What the result must say about arguments that were ignored.
    pub notice: Option<String>,
}

#[derive(Clone, Copy)]
enum ToolKind<'a> {
    ListPresets,
    GetSecret,
    /// It takes `preset_name`, and this function reads its other arguments.
    UsePreset(ReadAction),
    Command(&'a CommandTool),
}

impl Tools {
    pub fn new(presets: Vec<Rules>) -> Self {
        let mut command_tools = Vec::new();
        for (name, preset, command) in exposed_tools(presets.iter()) {
            command_tools.push(CommandTool { name, preset: preset.to_owned(), command: command.clone() });
        }
        Self { presets, command_tools }
    }

    pub fn definitions(&self) -> Vec<Tool> {
        definitions::all(&self.command_tools)
    }

    /// Fails only for an unknown tool. Bad arguments make an operation too, for the vault to record.
    pub fn read_call(&self, tool: &str, raw: Option<RawArguments>) -> Result<ToolCall, String> {
        let Some(kind) = self.kind_of(tool) else {
            let known = self.definitions().into_iter().map(|tool| tool.name);
            return Err(format!("there is no such tool. The tools are: {}", text::some_of(known, 8)));
        };
        let mut preset = String::new();
        match self.read_arguments(kind, raw, &mut preset) {
            Ok(call) => Ok(call),
            Err(problem) => {
                let preset = text::prefix(&preset, limits::NAME_BYTES).to_owned();
                let operation = Operation::Malformed { tool: tool.to_owned(), preset, problem };
                Ok(ToolCall { operation, notice: None })
            }
        }
    }

    /// The early check. The vault makes it again, and words the refusal.
    pub fn allows(&self, operation: &Operation) -> bool {
        match operation {
            Operation::ListPresets | Operation::GetSecret { .. } => true,
            Operation::Use { preset, action } => {
                self.rules_of(preset).is_some_and(|rules| policy::check(rules, action, jiff::Timestamp::now()).is_ok())
            }
            Operation::Malformed { .. } | Operation::Lock { .. } | Operation::Status => false,
        }
    }

    fn kind_of(&self, tool: &str) -> Option<ToolKind<'_>> {
        match tool {
            "list_presets" => Some(ToolKind::ListPresets),
            "get_secret_for_env" => Some(ToolKind::GetSecret),
            _ if let Some(read_action) = actions::reader_for(tool) => Some(ToolKind::UsePreset(read_action)),
            _ => self.command_tools.iter().find(|command| command.name == tool).map(ToolKind::Command),
        }
    }

    /// Sets `preset` as soon as it is known, so that a refusal is recorded under it.
    fn read_arguments(
        &self,
        kind: ToolKind<'_>,
        raw: Option<RawArguments>,
        preset: &mut String,
    ) -> Result<ToolCall, String> {
        if let ToolKind::Command(tool) = kind {
            preset.clone_from(&tool.preset);
        }
        let parsed = match raw {
            Some(raw) => Arguments::parse(raw.0.get()),
            None => Ok(Arguments::default()),
        };
        let mut arguments = match (parsed, kind) {
            // It takes no arguments, and clients spell that in many ways.
            (Err(_), ToolKind::ListPresets) => Arguments::default(),
            (parsed, _) => parsed?,
        };
        let operation = match kind {
            ToolKind::ListPresets => Operation::ListPresets,
            ToolKind::GetSecret => Operation::GetSecret { name: arguments.string("name")? },
            ToolKind::UsePreset(read_action) => {
                *preset = arguments.string("preset_name")?;
                Operation::Use { preset: preset.clone(), action: read_action(&mut arguments)? }
            }
            ToolKind::Command(tool) => {
                let action = Action::Run { command: tool.command.name.clone(), values: arguments.all_as_pairs()? };
                Operation::Use { preset: preset.clone(), action }
            }
        };
        operation.check_size()?;
        match arguments.into_unknown() {
            None => Ok(ToolCall { operation, notice: None }),
            Some(unknown) if self.can_change_something(&operation) => Err(unknown.refusal()),
            Some(unknown) => Ok(ToolCall { operation, notice: Some(unknown.notice()) }),
        }
    }

    fn can_change_something(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Use { preset, action } => !actions::only_reads(action, self.rules_of(preset)),
            _ => false,
        }
    }

    fn rules_of(&self, preset: &str) -> Option<&Rules> {
        self.presets.iter().find(|rules| rules.name == preset)
    }
}
