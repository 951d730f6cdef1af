//! Reading JSON with comments, TOML, YAML and `.env` into one kind of tree. Errors never quote the file.

use std::path::Path;

use anyhow::Result;
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::dotenv;
use super::syntax_error::syntax_error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
    Yaml,
    Dotenv,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" | "jsonc" => Some(Self::Json),
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

pub fn parse(text: &str, format: Format) -> Result<Value> {
    match format {
        Format::Json => parse_json(text),
        Format::Toml => parse_toml(text),
        Format::Yaml => parse_yaml(text),
        Format::Dotenv => dotenv::parse(text),
    }
}

/// The value that these keys lead to, or null.
pub fn value_at<'a>(tree: &'a Value, keys: &[impl AsRef<str>]) -> &'a Value {
    let mut value = tree;
    for key in keys {
        value = &value[key.as_ref()];
    }
    value
}

fn parse_json(text: &str) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
        .map_err(|error| syntax_error(text, error.line_display(), "valid JSON"))
}

fn parse_toml(text: &str) -> Result<Value> {
    match text.parse::<toml::Table>() {
        Ok(table) => Ok(serde_json::to_value(table)?),
        Err(error) => {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + protocol::text::prefix(text, offset).matches('\n').count();
            Err(syntax_error(text, line, "valid TOML"))
        }
    }
}

fn parse_yaml(text: &str) -> Result<Value> {
    // YAML takes a pasted indent for the start of a key, so the file would parse and seem to have no servers.
    let is_false_indent = |character: char| character.is_whitespace() && !character.is_ascii();
    for (number, line) in (1..).zip(text.lines()) {
        if line.starts_with(is_false_indent) && line.contains(':') {
            return Err(syntax_error(text, number, "indented with plain spaces"));
        }
    }
    let mut options = serde_saphyr::Options::default();
    // Files are capped by size, and a large API description is past the library's default counts.
    options.budget = None;
    options.strict_booleans = true;
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line() as usize);
        // YAML takes a carriage return alone as a line end.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        syntax_error(&text, line, "valid YAML, repeats a key, or has a number that JSON cannot hold")
    })
}
