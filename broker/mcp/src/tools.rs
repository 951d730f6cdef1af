//! The tools on offer, and turning a call of one into an operation.

use std::sync::Arc;

use client::Offered;
use policy::{Exposed, ExposedTool, exposed_tools};
use protocol::operation::{Action, Operation};
use protocol::text;
use protocol::verdict::{Refused, Verdict};
use rmcp::model::Tool;

use crate::actions::{self, ReadAction};
use crate::arguments::Arguments;
use crate::definitions;
use crate::incoming::RawArguments;

pub struct Tools {
    offered: Arc<Offered>,
    exposed: Vec<ExposedTool>,
}

/// A call as the broker understood it.
pub struct ToolCall {
    pub verdict: Verdict,
    /// What the result must say about arguments that were ignored.
    pub notice: Option<String>,
}

#[derive(Clone, Copy)]
enum ToolKind<'a> {
    ListPresets,
    GetSecret,
    /// A tool that takes `preset_name`, with the function that reads its other arguments.
    UsePreset(ReadAction),
    Exposed(&'a ExposedTool),
}

impl Tools {
    pub fn new(offered: Arc<Offered>) -> Self {
        Self { exposed: exposed_tools(offered.presets.iter()), offered }
    }

    pub fn version(&self) -> u64 {
        self.offered.version
    }

    pub fn definitions(&self) -> Vec<Tool> {
        definitions::all(&self.offered.presets, &self.exposed)
    }

    /// Fails only for an unknown tool. Bad arguments are a refusal like any other.
    pub fn read_call(&self, tool: &str, raw: Option<&RawArguments>) -> Result<ToolCall, String> {
        let Some(kind) = self.kind_of(tool) else {
            let known = self.definitions().into_iter().map(|tool| tool.name);
            return Err(format!("there is no such tool. The tools are: {}", text::some_of(known, 8)));
        };
        let mut preset = String::new();
        match self.read_arguments(kind, raw, &mut preset) {
            Ok(call) => Ok(call),
            Err(problem) => {
                Ok(ToolCall { verdict: Verdict::Refused(Refused::unreadable(tool, &preset, problem)), notice: None })
            }
        }
    }

    fn judge(&self, operation: Operation) -> Verdict {
        match operation {
            Operation::Use { preset, action } => self.offered.judge(&preset, action),
            operation => Verdict::Approved(operation),
        }
    }

    fn kind_of(&self, tool: &str) -> Option<ToolKind<'_>> {
        match tool {
            "list_presets" => Some(ToolKind::ListPresets),
            "get_secret_for_env" => Some(ToolKind::GetSecret),
            _ if let Some(read_action) = actions::reader_for(tool) => Some(ToolKind::UsePreset(read_action)),
            _ => self.exposed.iter().find(|exposed| exposed.name == tool).map(ToolKind::Exposed),
        }
    }

    /// Sets `preset` as soon as it is known, so that a refusal is recorded under it.
    fn read_arguments(
        &self,
        kind: ToolKind<'_>,
        raw: Option<&RawArguments>,
        preset: &mut String,
    ) -> Result<ToolCall, String> {
        if let ToolKind::Exposed(tool) = kind {
            preset.clone_from(&tool.preset);
        }
        let parsed = match raw {
            Some(raw) => Arguments::parse(raw.0.get()),
            None => Ok(Arguments::default()),
        };
        let mut arguments = match (parsed, kind) {
            // `list_presets` takes no arguments, and clients spell that in many ways.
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
            ToolKind::Exposed(tool) => {
                let action = match &tool.runs {
                    Exposed::Command(command) => {
                        Action::SshNamedCommand { command: command.name.clone(), values: arguments.all_as_pairs()? }
                    }
                    Exposed::Query(query) => actions::exposed_query(query, &mut arguments)?,
                };
                Operation::Use { preset: preset.clone(), action }
            }
        };
        operation.check_size()?;
        let notice = match arguments.into_unknown() {
            Some(unknown) if self.can_change_something(&operation) => return Err(unknown.refusal()),
            Some(unknown) => Some(unknown.notice()),
            None => None,
        };
        Ok(ToolCall { verdict: self.judge(operation), notice })
    }

    fn can_change_something(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Use { preset, action } => !actions::only_reads(action, self.offered.rules_of(preset)),
            _ => false,
        }
    }
}
