//! `call`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use protocol::json::Json;
use protocol::json::is_container;
use protocol::text::visible;

use supervisor::McpClient;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  mcp-warden call list_presets\n  \
    mcp-warden call proxy_http preset_name=github method=GET path=/user/repos query='{\"per_page\": 5}'")]
pub struct Call {
    /// The tool, such as list_presets or proxy_http
    tool: String,
    /// The tool's arguments. Objects and lists are written as JSON; KEY:=JSON passes any other JSON value
    #[arg(value_name = "KEY=VALUE", value_parser = argument)]
    arguments: Vec<(String, Json)>,
    /// Ask the service on this socket instead
    #[arg(long, value_name = "PATH")]
    connect: Option<PathBuf>,
}

impl Call {
    pub fn run(self, config_dir: &Result<PathBuf>) -> Result<()> {
        sandbox::environment::end_on_broken_pipe();
        let mut arguments = Vec::new();
        if let Ok(directory) = config_dir {
            arguments.extend(["--config-dir".as_ref(), directory.as_os_str()]);
        }
        arguments.push("mcp".as_ref());
        if let Some(service) = &self.connect {
            arguments.extend(["--connect".as_ref(), service.as_os_str()]);
        }
        let mut client = McpClient::start_with(&arguments, "mcp-warden call")?;
        let answer = client.call(&self.tool, &Json::object(self.arguments))?;
        let result = answer.map_err(|failure| anyhow::anyhow!(visible(&failure.reason)))?;
        println!("{}", indented(&result, 0));
        Ok(())
    }
}

/// The broker reads an object or a list out of a string, so plain values need no guessing here.
fn argument(text: &str) -> Result<(String, Json)> {
    let (key, value) = text.split_once('=').context("write it as KEY=VALUE")?;
    Ok(match key.strip_suffix(':') {
        Some(key) => (key.to_owned(), Json::parse(value).context("the value after := is not JSON")?),
        None => (key.to_owned(), Json::of(value)),
    })
}

/// Indents the JSON's own text, so that numbers keep their digits.
fn indented(json: &Json, depth: usize) -> String {
    let text = json.text();
    if !is_container(text) || text == "{}" || text == "[]" {
        return with_controls_escaped(text);
    }
    let margin = "  ".repeat(depth);
    let is_object = text.starts_with('{');
    let mut lines = Vec::new();
    for (key, value) in json.entries() {
        let label = if is_object { with_controls_escaped(Json::of(&key).text()) + ": " } else { String::new() };
        lines.push(format!("{margin}  {label}{}", indented(&value, depth + 1)));
    }
    let lines = lines.join(",\n");
    if is_object { format!("{{\n{lines}\n{margin}}}") } else { format!("[\n{lines}\n{margin}]") }
}

/// A terminal obeys C1 controls, which JSON lets through bare.
fn with_controls_escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character.is_control() {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}
