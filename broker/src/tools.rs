//! The tools: their definitions, and turning each one's arguments into an operation.

use protocol::operation::{Action, BodyFormat, Direction, HttpCall, Operation, Transfer};
use protocol::policy::{NamedCommand, Parameter, Rules, exposed_tools};
use protocol::shape::Json;
use protocol::{limits, text};
use rmcp::model::Tool;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::arguments::Arguments;
use crate::incoming::RawArguments;

/// Written by hand, since some clients reject what schema generators emit.
const DEFINITIONS: &str = include_str!("tools.json");

type ReadAction = fn(&mut Arguments) -> Result<Action, String>;

const ACTIONS: [(&str, ReadAction); 5] =
    [("proxy_http", http), ("ssh_exec", exec), ("ssh_run", run), ("sftp_transfer", transfer), ("db_query", query)];

pub struct Tools {
    /// Named commands that are tools of their own, as (tool, preset, command).
    exposed: Vec<(String, String, NamedCommand)>,
}

impl Tools {
    pub fn new(presets: &[Rules]) -> Self {
        let exposed = exposed_tools(presets.iter()).into_iter();
        Self { exposed: exposed.map(|(tool, preset, command)| (tool, preset.to_owned(), command.clone())).collect() }
    }

    pub fn definitions(&self) -> Vec<Tool> {
        let mut tools: Vec<Tool> = serde_json::from_str(DEFINITIONS).expect("tools.json is a list of tools");
        let ssh_output = tools.iter().find(|tool| tool.name == "ssh_exec").and_then(|tool| tool.output_schema.clone());
        tools.extend(self.exposed.iter().map(|(tool, preset, command)| command_tool(tool, preset, command)));
        for tool in tools.iter_mut().filter(|tool| tool.name.starts_with("ssh_")) {
            tool.output_schema.clone_from(&ssh_output);
        }
        tools
    }

    /// Fails only for an unknown tool. Bad arguments make an operation too, for the vault to record.
    pub fn operation(&self, tool: &str, raw: Option<RawArguments>) -> Result<Operation, String> {
        let arguments = Arguments::parse(raw.as_ref().map_or("{}", |raw| raw.0.get()));
        drop(raw);
        let mut preset = String::new();
        let read = match (tool, ACTIONS.iter().find(|(name, _)| *name == tool)) {
            ("list_presets", _) => Ok(Operation::ListPresets),
            ("get_secret_for_env", _) => {
                arguments.and_then(|mut arguments| Ok(Operation::GetSecret { name: arguments.string("name")? }))
            }
            (_, Some((_, read_action))) => arguments.and_then(|mut arguments| {
                preset = arguments.string("preset_name")?;
                Ok(Operation::Use { preset: preset.clone(), action: read_action(&mut arguments)? })
            }),
            (_, None) if let Some((_, owner, command)) = self.exposed.iter().find(|(name, ..)| name == tool) => {
                preset.clone_from(owner);
                let action = |values| Action::Run { command: command.name.clone(), values };
                arguments
                    .and_then(Arguments::into_pairs)
                    .map(|values| Operation::Use { preset: preset.clone(), action: action(values) })
            }
            (_, None) => {
                let known = self.definitions().into_iter().map(|tool| tool.name);
                return Err(format!("there is no such tool. The tools are: {}", text::some_of(known, 8)));
            }
        };
        Ok(read.and_then(|operation| operation.check_size().map(|()| operation)).unwrap_or_else(|problem| {
            let preset = text::prefix(&preset, limits::NAME_BYTES).to_owned();
            Operation::Malformed { tool: tool.to_owned(), preset, problem }
        }))
    }
}

fn http(arguments: &mut Arguments) -> Result<Action, String> {
    let body_format = match arguments.optional_string("body_format")?.map(|word| word.to_ascii_lowercase()).as_deref() {
        None | Some("") => None,
        Some("json") => Some(BodyFormat::Json),
        Some("form") => Some(BodyFormat::Form),
        Some("text") => Some(BodyFormat::Text),
        Some(_) => return Err("`body_format` must be json, form or text".to_owned()),
    };
    let body = arguments.take("body").map(|body| RawValue::from_string(body.into_text())).transpose();
    Ok(Action::Http(HttpCall {
        method: arguments.string("method")?,
        path: arguments.string("path")?,
        query: arguments.pairs("query")?,
        headers: arguments.pairs("headers")?,
        body: body.map_err(|_| "`body` is not JSON")?,
        body_format,
    }))
}

fn exec(arguments: &mut Arguments) -> Result<Action, String> {
    Ok(Action::Exec { line: arguments.string("command")? })
}

fn run(arguments: &mut Arguments) -> Result<Action, String> {
    Ok(Action::Run { command: arguments.string("command")?, values: arguments.pairs("params")? })
}

fn transfer(arguments: &mut Arguments) -> Result<Action, String> {
    let word = arguments.string("direction")?;
    let direction = [Direction::Get, Direction::Put]
        .into_iter()
        .find(|direction| direction.word().eq_ignore_ascii_case(word.trim()));
    let direction = direction.ok_or("`direction` must be get or put")?;
    Ok(Action::Transfer(Transfer { direction, remote: arguments.string("remote")?, local: arguments.string("local")? }))
}

fn query(arguments: &mut Arguments) -> Result<Action, String> {
    let list = arguments.container("params", '[')?;
    let values = list
        .iter()
        .flat_map(Json::entries)
        .take(limits::QUERY_VALUES + 1)
        .map(|(_, value)| RawValue::from_string(value.into_text()));
    Ok(Action::Query {
        name: arguments.string("query_name")?,
        values: values.collect::<Result<_, _>>().map_err(|_| "`params` is not JSON")?,
    })
}

fn command_tool(tool: &str, preset: &str, command: &NamedCommand) -> Tool {
    let schema = |parameter: &Parameter| match parameter {
        Parameter::Int { .. } => json!({"type": "integer", "description": parameter.describe()}),
        Parameter::Enum { values } => json!({"type": "string", "enum": values}),
        _ => json!({"type": "string", "description": parameter.describe()}),
    };
    let properties: Value =
        command.parameters.iter().map(|(name, parameter)| (name.as_str(), schema(parameter))).collect();
    let input = [
        ("type", "object".into()),
        ("properties", properties),
        ("required", command.parameters.keys().cloned().collect()),
    ];
    let description = format!("{} Runs over SSH with preset {preset}: {}", command.description, command.template);
    Tool::new(
        tool.to_owned(),
        description.trim().to_owned(),
        input.into_iter().map(|(key, value)| (key.to_owned(), value)).collect::<serde_json::Map<_, _>>(),
    )
}
