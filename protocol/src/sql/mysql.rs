//! MySQL's and MariaDB's binary forms.

use std::sync::LazyLock;

use regex::Regex;

use super::Class;
use crate::shape::Json;
use crate::shape::json::is_container;

/// Placeholders, and the quotes and comments in which one does not count.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:-- |#)[^\n]*|/\*.*?\*/|\?"#)
        .expect("a valid pattern")
});

pub enum Input {
    Null,
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bytes(Vec<u8>),
    /// Also a decimal, which keeps its digits this way.
    Text(String),
}

pub(crate) fn count_placeholders(template: &str) -> usize {
    TOKENS.find_iter(template).filter(|token| token.as_str() == "?").count()
}

/// Whether the statement, by its own words, leaves nothing on its connection.
pub fn looks_stateless(template: &str) -> bool {
    let verbs = ["select", "insert", "update", "delete", "replace", "with", "show", "explain", "describe"];
    verbs.contains(&super::verb(template).as_str()) && !TOKENS.replace_all(template, "").replace("@@", "").contains('@')
}

pub fn input(value: &Json, declared: &str) -> Input {
    let (text, plain) = (value.text(), super::plain(value));
    let typed = match Class::of(declared) {
        _ if text == "null" => Some(Input::Null),
        Class::Text => None,
        Class::Float => text.parse().ok().map(Input::Float),
        Class::Bytes => super::bytes(value).map(Input::Bytes),
        // The session's zone is UTC, and not every server reads an offset.
        Class::Timestamp => plain
            .parse::<jiff::Timestamp>()
            .ok()
            .map(|time| Input::Text(time.to_string().replace('T', " ").replace('Z', ""))),
        _ if declared == "json" => {
            return Input::Text(if is_container(&plain) && Json::parse(&plain).is_some() {
                plain
            } else {
                text.to_owned()
            });
        }
        _ => text
            .parse::<bool>()
            .map(i64::from)
            .or(text.parse())
            .map(Input::Signed)
            .or(text.parse().map(Input::Unsigned))
            .ok(),
    };
    typed.unwrap_or(Input::Text(plain))
}

/// A value as the binary protocol carries it. `is_text` says that its column has a character set.
pub fn output(bytes: &[u8], type_name: &str, is_text: bool) -> Json {
    let text = std::str::from_utf8(bytes).ok();
    let converted = match type_name.split(' ').next().unwrap_or_default() {
        "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => {
            let is_negative = !type_name.ends_with("UNSIGNED") && bytes.last().is_some_and(|byte| *byte >= 0x80);
            Some(super::integer(
                bytes.iter().rev().fold(-i128::from(is_negative), |number, byte| number << 8 | i128::from(*byte)),
            ))
        }
        "BIT" => Some(super::integer(bytes.iter().fold(0, |number, byte| number << 8 | i128::from(*byte)))),
        "FLOAT" => bytes.try_into().ok().map(|bytes| Json::of(&f32::from_le_bytes(bytes))),
        "DOUBLE" => bytes.try_into().ok().map(|bytes| Json::of(&f64::from_le_bytes(bytes))),
        kind @ ("DATE" | "DATETIME" | "TIMESTAMP" | "TIME") => Some(Json::of(&time(bytes, kind))),
        "DECIMAL" | "ENUM" | "SET" => text.map(Json::of),
        "JSON" => text.map(|text| Json::parse(text).unwrap_or_else(|| Json::of(text))),
        // MariaDB's JSON is long text with a binary collation, and has no other mark.
        "BLOB" | "LONGBLOB" if is_text => text
            .map(|text| Json::parse(text).filter(|json| is_container(json.text())).unwrap_or_else(|| Json::of(text))),
        _ => text.filter(|_| is_text).map(Json::of),
    };
    converted.unwrap_or_else(|| super::base64(bytes))
}

/// The first byte is a length, and fields that are zero at the end are left out.
fn time(bytes: &[u8], kind: &str) -> String {
    let field = |at: usize, length: usize| {
        bytes.iter().skip(at).take(length).rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
    };
    let fraction = |micros: u64| format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned();
    let date = format!("{:04}-{:02}-{:02}", field(1, 2), field(3, 1), field(4, 1));
    match kind {
        "DATE" => date,
        "TIME" => {
            let (sign, hours) = (if field(1, 1) == 1 { "-" } else { "" }, 24 * field(2, 4) + field(6, 1));
            format!("{sign}{hours:02}:{:02}:{:02}{}", field(7, 1), field(8, 1), fraction(field(9, 4)))
        }
        _ => {
            let zone = if kind == "TIMESTAMP" { "+00:00" } else { "" };
            format!("{date}T{:02}:{:02}:{:02}{}{zone}", field(5, 1), field(6, 1), field(7, 1), fraction(field(8, 4)))
        }
    }
}
