//! The tools as `tools/list` describes them.

use policy::{ExposedTool, Parameter};
use rmcp::model::Tool;
use serde_json::{Map, Value, json};

/// Written by hand, since some clients reject what schema generators emit.
const BUILT_IN: &str = include_str!("tools.json");

pub fn all(command_tools: &[ExposedTool]) -> Vec<Tool> {
    let mut tools: Vec<Tool> = serde_json::from_str(BUILT_IN).expect("tools.json is a list of tools");
    tools.extend(command_tools.iter().map(definition));

    // Every SSH tool has the same result, which tools.json describes once.
    let ssh_output = tools.iter().find(|tool| tool.name == "ssh_exec").and_then(|tool| tool.output_schema.clone());
    for tool in &mut tools {
        if tool.name.starts_with("ssh_") {
            tool.output_schema.clone_from(&ssh_output);
        }
    }
    tools
}

fn definition(tool: &ExposedTool) -> Tool {
    let command = &tool.command;
    let mut properties = Map::new();
    for (name, parameter) in &command.parameters {
        properties.insert(name.clone(), parameter_schema(parameter));
    }
    let mut input = Map::new();
    input.insert("type".to_owned(), "object".into());
    input.insert("properties".to_owned(), properties.into());
    input.insert("required".to_owned(), command.parameters.keys().cloned().collect());

    let description =
        format!("{} Runs over SSH with preset {}: {}", command.description, tool.preset, command.template);
    Tool::new(tool.name.clone(), description.trim().to_owned(), input)
}

fn parameter_schema(parameter: &Parameter) -> Value {
    match parameter {
        Parameter::Int { .. } => json!({"type": "integer", "description": parameter.describe()}),
        Parameter::Enum { values } => json!({"type": "string", "enum": values}),
        _ => json!({"type": "string", "description": parameter.describe()}),
    }
}
