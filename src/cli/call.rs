//! `call`.

use anyhow::{Context as _, Result};
use protocol::shape::Json;
use protocol::shape::json::is_container;
use protocol::text::visible;

use crate::context::Context;
use crate::pair::Client;

/// Make one tool call through the real broker and vault, as an agent would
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
    connect: Option<std::path::PathBuf>,
}

impl Call {
    pub fn run(self, context: impl FnOnce() -> Result<Context>) -> Result<()> {
        let mut client = match &self.connect {
            Some(service) => {
                Client::start_with(["mcp".as_ref(), "--connect".as_ref(), service.as_os_str()], "mcp-warden call")?
            }
            None => Client::start(&context()?.home, "mcp-warden call")?,
        };
        let answer = client.call(&self.tool, &Json::object(self.arguments))?;
        println!("{}", indented(&answer.map_err(|message| anyhow::anyhow!(visible(&message)))?, 0));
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

/// Laid out as text, so that numbers keep their digits.
fn indented(json: &Json, depth: usize) -> String {
    let text = json.text();
    if !is_container(text) || text.len() == 2 {
        // A terminal obeys C1 controls, which JSON lets through bare.
        let escape = |character: char| {
            if character.is_control() { format!("\\u{:04x}", u32::from(character)) } else { character.into() }
        };
        return if text.contains(char::is_control) { text.chars().map(escape).collect() } else { text.to_owned() };
    }
    let (margin, is_object) = ("  ".repeat(depth), text.starts_with('{'));
    let line = |(key, value): (String, Json)| {
        let key = if is_object { indented(&Json::of(&key), 0) + ": " } else { String::new() };
        format!("{margin}  {key}{}", indented(&value, depth + 1))
    };
    format!(
        "{}\n{}\n{margin}{}",
        &text[..1],
        json.entries().map(line).collect::<Vec<_>>().join(",\n"),
        &text[text.len() - 1..]
    )
}
