//! Reading JSON with comments, TOML, YAML and `.env` into one kind of tree. Errors never quote the file.

use std::path::Path;

use anyhow::{Result, anyhow};
use jsonc_parser::ParseOptions;
use serde_json::{Map, Value};

/// The library reads `.env` as a shell would, and most programs do not. These signs hide behind others while it does.
const SHELL_SIGNS: [(&str, &str); 6] = [
    ("$", "\u{e000}"),
    ("\\", "\u{e001}"),
    ("'", "\u{e002}"),
    ("\"", "\u{e003}"),
    (" ", "\u{e004}"),
    ("\t", "\u{e005}"),
];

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
            serde_saphyr::from_str_with_options(text, options).map_err(|error| {
                bad(
                    error.location().map_or(1, |at| at.line() as usize),
                    "YAML, repeats a key, or has a number that JSON cannot hold",
                )
            })
        }
        Format::Dotenv => dotenv(text),
    }
}

/// A variable that is set twice has a list of its values.
fn dotenv(text: &str) -> Result<Value> {
    let lines: Vec<String> = text.replace("\r\n", "\n").split(['\n', '\r']).map(masked).collect();
    let mut variables = Map::new();
    for entry in dotenvy::from_read_iter(lines.join("\n").as_bytes()) {
        let (name, value) = match entry {
            Ok(pair) => pair,
            // Docker passes on a variable that has only a name.
            Err(dotenvy::Error::LineParse(line, _))
                if line.trim().chars().all(|sign| sign == '_' || sign.is_ascii_uppercase()) =>
            {
                continue;
            }
            Err(error) => {
                let is_the_one = |line: &String| matches!(&error, dotenvy::Error::LineParse(part, _) if part.lines().next().is_some_and(|first| line.contains(first.trim())));
                anyhow::bail!("line {} is not NAME=value", 1 + lines.iter().position(is_the_one).unwrap_or(0));
            }
        };
        let value = Value::from(SHELL_SIGNS.iter().fold(value, |value, (sign, mask)| value.replace(mask, sign)));
        let all = variables.remove(&name).map_or(value.clone(), |earlier| Value::Array(vec![earlier, value]));
        variables.insert(name, all);
    }
    Ok(variables.into())
}

/// A quote opens only at a value's start. Elsewhere it is a character like any other.
fn masked(line: &str) -> String {
    let mask = |text: &str, signs: usize| {
        SHELL_SIGNS[..signs].iter().fold(text.to_owned(), |text, (sign, mask)| text.replace(sign, mask))
    };
    let is_name = |name: &str| name.trim().trim_start_matches("export ").len() < 60;
    match line.split_once('=').map(|(name, value)| (name, value.trim())) {
        _ if line.trim_start().starts_with('#') => String::new(),
        Some((name, value)) if is_name(name) && !value.trim_start_matches('=').starts_with(['"', '\'', '#']) => {
            format!(
                "{}={}",
                name.replace('-', "_"),
                mask(value.split(" #").next().unwrap_or_default().trim_end(), SHELL_SIGNS.len())
            )
        }
        _ => mask(&line.replace("\\\"", SHELL_SIGNS[3].1), 2),
    }
}
