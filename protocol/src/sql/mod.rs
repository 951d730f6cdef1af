//! Values between JSON and each database, with nothing lost or rounded.

pub mod mysql;
pub mod postgres;
pub mod redis;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use crate::shape::Json;

/// Many clients read a JSON number as a double, which holds whole numbers up to this.
const LARGEST_EXACT: u128 = 1 << 53;

/// What a name in `param_types` says about its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    Float,
    Boolean,
    Text,
    Bytes,
    Timestamp,
    Other,
}

impl Class {
    pub fn of(declared: &str) -> Self {
        match declared {
            "int" | "int2" | "int4" | "int8" | "integer" | "smallint" | "bigint" => Self::Integer,
            "float" | "float4" | "float8" | "double" | "double precision" | "real" => Self::Float,
            "bool" | "boolean" => Self::Boolean,
            "text" | "varchar" | "string" => Self::Text,
            "bytea" | "bytes" | "blob" | "binary" | "varbinary" => Self::Bytes,
            "datetime" | "timestamp" => Self::Timestamp,
            _ => Self::Other,
        }
    }
}

pub fn integer(number: i128) -> Json {
    if number.unsigned_abs() <= LARGEST_EXACT { Json::of(&number) } else { Json::of(&number.to_string()) }
}

pub fn base64(bytes: &[u8]) -> Json {
    Json::of(&STANDARD.encode(bytes))
}

pub(crate) fn bytes(value: &Json) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_string()?).ok()
}

/// A string's own text, or else the JSON's.
pub fn plain(value: &Json) -> String {
    value.as_string().unwrap_or_else(|| value.text().to_owned())
}

/// Names for a row's columns. A repeated one gets `_2`, `_3` and so on, so that both survive.
pub fn distinct_names<'a>(columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let (columns, mut names): (Vec<&str>, Vec<String>) = (columns.collect(), Vec::new());
    for column in &columns {
        let numbered =
            (2..).map(|number| format!("{column}_{number}")).filter(|name| !columns.contains(&name.as_str()));
        let name = std::iter::once((*column).to_owned()).chain(numbered).find(|name| !names.contains(name));
        names.extend(name);
    }
    names
}

/// A statement's first word in lower case, past comments and brackets.
pub fn verb(statement: &str) -> String {
    let mut rest = statement;
    loop {
        rest = rest.trim_start_matches(|sign: char| sign.is_whitespace() || sign == '(');
        let comment = [("--", "\n"), ("#", "\n"), ("/*", "*/")].into_iter().find(|(open, _)| rest.starts_with(open));
        match comment {
            Some((_, close)) => rest = rest.split_once(close).map_or("", |(_, after)| after),
            None => return rest.chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_ascii_lowercase(),
        }
    }
}

/// Whether the statement's purpose is its rows. A function in it may still write.
pub fn is_for_rows(statement: &str) -> bool {
    ["select", "values", "table", "show"].contains(&verb(statement).as_str())
}
