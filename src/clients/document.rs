//! Reading JSON with comments, TOML, YAML and `.env` into one kind of tree. Errors never quote the file.

use std::path::Path;

use anyhow::{Result, anyhow};
use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

/// Stands in for `$` while a `.env` is read, or the library would fill in our own environment.
const DOLLAR: &str = "\u{e000}";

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
    let bad = |line: usize, what: &str| anyhow!("line {line} is not valid {what}");
    match format {
        Format::Json => jsonc_parser::parse_to_serde_value(text, &ParseOptions::default())
            .map_err(|error| bad(error.line_display(), "JSON")),
        Format::Toml => {
            let line = |error: toml::de::Error| {
                1 + text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))].matches('\n').count()
            };
            Ok(serde_json::to_value(text.parse::<toml::Table>().map_err(|error| bad(line(error), "TOML"))?)?)
        }
        Format::Yaml => {
            let mut options = serde_saphyr::Options::default();
            // Files are capped by size, and a large API description is past the library's default counts.
            options.budget = None;
            options.strict_booleans = true;
            serde_saphyr::from_str_with_options(text, options)
                .map_err(|error| bad(error.location().map_or(1, |at| at.line() as usize), "YAML"))
        }
        Format::Dotenv => dotenv(&text.replace('$', DOLLAR)),
    }
}

/// A variable that is set twice has a list of its values.
fn dotenv(text: &str) -> Result<Value> {
    let mut variables = Map::new();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = match entry {
            Ok(pair) => pair,
            Err(error) => unquoted(text, &error).map_err(|line| anyhow!("line {line} is not NAME=value"))?,
        };
        let value = Value::from(value.replace(DOLLAR, "$"));
        let all = variables.remove(&name).map_or(value.clone(), |earlier| Value::Array(vec![earlier, value]));
        variables.insert(name, all);
    }
    Ok(variables.into())
}

/// Most programs take spaces and backslashes in a value, which the library refuses. The error is the line's number.
fn unquoted(text: &str, error: &dotenvy::Error) -> Result<(String, String), usize> {
    let dotenvy::Error::LineParse(part, _) = error else { return Err(1) };
    let first = part.lines().next().unwrap_or_default().trim();
    let (index, line) = text
        .lines()
        .enumerate()
        .find(|(_, line)| !line.trim_start().starts_with('#') && line.contains(first))
        .ok_or(1usize)?;
    let (name, value) = line.split_once('=').filter(|_| part.trim().lines().count() == 1).ok_or(index + 1)?;
    let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    Ok((name.trim().trim_start_matches("export ").to_owned(), value.to_owned()))
}
