//! The tools: their definitions, and turning each one's arguments into an operation.

use protocol::operation::{Action, BodyFormat, HttpCall, Operation};
use protocol::{limits, text};
use rmcp::model::Tool;
use serde_json::value::RawValue;

use crate::arguments::Arguments;
use crate::incoming::RawArguments;

/// Written by hand, since some clients reject what schema generators emit.
const DEFINITIONS: &str = include_str!("tools.json");

type ReadAction = fn(&mut Arguments) -> Result<Action, String>;

const ACTIONS: [(&str, ReadAction); 1] = [("proxy_http", http)];

pub struct Tools;

impl Tools {
    pub fn new() -> Self {
        Self
    }

    pub fn definitions(&self) -> Vec<Tool> {
        serde_json::from_str(DEFINITIONS).expect("tools.json is a list of tools")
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
