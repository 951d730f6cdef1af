//! Reading a `.env` file as most programs do.
//!
//! `dotenvy` reads the file as a shell would. So the characters that a shell treats specially are swapped for
//! private-use characters while it reads, and swapped back afterwards.

use anyhow::Result;
use serde_json::{Map, Value};

use super::syntax_error::syntax_error;

struct Mask {
    real: &'static str,
    substitute: &'static str,
}

const DOLLAR: Mask = Mask { real: "$", substitute: "\u{e000}" };
const BACKSLASH: Mask = Mask { real: "\\", substitute: "\u{e001}" };
const SINGLE_QUOTE: Mask = Mask { real: "'", substitute: "\u{e002}" };
const DOUBLE_QUOTE: Mask = Mask { real: "\"", substitute: "\u{e003}" };
const SPACE: Mask = Mask { real: " ", substitute: "\u{e004}" };
const TAB: Mask = Mask { real: "\t", substitute: "\u{e005}" };
const ALL_MASKS: [Mask; 6] = [DOLLAR, BACKSLASH, SINGLE_QUOTE, DOUBLE_QUOTE, SPACE, TAB];

/// Longer text before a `=` is a line of base64 inside a quoted value.
const LONGEST_NAME: usize = 59;

/// Returns an object of the variables. A variable that is set twice has a list of its values.
pub fn parse(text: &str) -> Result<Value> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines: Vec<String> = text.split('\n').map(mask_line).collect();
    let mut variables = Map::new();
    for entry in dotenvy::from_read_iter(lines.join("\n").as_bytes()) {
        let (name, value) = match entry {
            Ok(pair) => pair,
            // Docker passes on a variable that has only a name.
            Err(dotenvy::Error::LineParse(line, _)) if is_only_a_name(&line) => continue,
            Err(error) => return Err(syntax_error(&text, line_of(&error, &lines).unwrap_or(1), "NAME=value")),
        };
        let mut value = Value::from(unmask(value));
        if let Some(earlier) = variables.remove(&name) {
            value = Value::Array(vec![earlier, value]);
        }
        variables.insert(name, value);
    }
    Ok(variables.into())
}

fn is_only_a_name(line: &str) -> bool {
    line.trim().chars().all(|character| character == '_' || character.is_ascii_uppercase())
}

/// `dotenvy` reports the text that it could not read, but not the line's number.
fn line_of(error: &dotenvy::Error, lines: &[String]) -> Option<usize> {
    let dotenvy::Error::LineParse(unread, _) = error else { return None };
    let start = unread.lines().next()?.trim();
    let index = lines.iter().position(|line| line.contains(start))?;
    Some(index + 1)
}

/// A quote opens only at a value's start. Elsewhere it is a character like any other.
fn mask_line(line: &str) -> String {
    if line.trim_start().starts_with('#') {
        return String::new();
    }
    if let Some((name, value)) = line.split_once('=') {
        let value = value.trim();
        let is_name = name.trim().trim_start_matches("export ").len() <= LONGEST_NAME;
        let is_unquoted = !value.trim_start_matches('=').starts_with(['"', '\'', '#']);
        if is_name && is_unquoted {
            let without_comment = value.split(" #").next().unwrap_or_default().trim_end();
            return format!("{}={}", name.replace('-', "_"), mask(without_comment, &ALL_MASKS));
        }
    }
    let with_escaped_quotes_masked = line.replace("\\\"", DOUBLE_QUOTE.substitute);
    mask(&with_escaped_quotes_masked, &[DOLLAR, BACKSLASH])
}

fn mask(text: &str, masks: &[Mask]) -> String {
    let mut text = text.to_owned();
    for mask in masks {
        text = text.replace(mask.real, mask.substitute);
    }
    text
}

fn unmask(mut text: String) -> String {
    for mask in ALL_MASKS {
        text = text.replace(mask.substitute, mask.real);
    }
    text
}
