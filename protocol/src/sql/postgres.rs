//! PostgreSQL's text forms.

use std::iter::Peekable;
use std::str::Chars;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::shape::Json;
use crate::shape::json::is_container;

/// Placeholders, and the quotes and comments in which one does not count.
static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)(?-u:\b)[eE]'(?:[^'\\]|\\.)*'|\$[a-zA-Z_]+\$.*?\$[a-zA-Z_]+\$|'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|\$\$.*?\$\$|\$([0-9]{1,4})"#).expect("a valid pattern")
});

/// A column's type: its OID, and for an array its elements' OID and what separates them.
#[derive(Debug, Clone, Copy)]
pub struct Type {
    pub oid: u32,
    pub element: Option<(u32, char)>,
}

pub(crate) fn highest_placeholder(template: &str) -> usize {
    TOKENS.captures_iter(template).filter_map(|token| token.get(1)?.as_str().parse().ok()).max().unwrap_or(0)
}

/// `template` with `expressions[0]` for `$1`, and so on.
pub fn with_expressions(template: &str, expressions: &[String]) -> String {
    let replace = |token: &Captures<'_>| {
        let index = token.get(1).and_then(|number| number.as_str().parse::<usize>().ok()?.checked_sub(1));
        index
            .and_then(|index| expressions.get(index))
            .map_or(token[0].to_owned(), |expression| format!("({expression})"))
    };
    TOKENS.replace_all(template, replace).into_owned()
}

/// The text from which the server reads `value` as the type of this name. `Ok(None)` is NULL.
pub fn input(value: &Json, type_name: &str) -> Result<Option<String>, &'static str> {
    let inner = value.as_string().and_then(|text| Json::parse(&text)).filter(|inner| is_container(inner.text()));
    let structured = inner.as_ref().unwrap_or(value);
    Ok(Some(match (type_name, type_name.strip_suffix("[]")) {
        _ if value.text() == "null" => return Ok(None),
        ("json" | "jsonb", _) => structured.text().to_owned(),
        ("bytea", _) => super::bytes(value)
            .ok_or("it must be base64")?
            .iter()
            .fold("\\x".to_owned(), |hex, byte| hex + &format!("{byte:02x}")),
        (_, Some(element)) if structured.text().starts_with('[') => array_input(structured, element)?,
        _ => super::plain(value),
    }))
}

fn array_input(array: &Json, element: &str) -> Result<String, &'static str> {
    let item = |(_, item): (String, Json)| match item.text().starts_with('[') && !element.starts_with("json") {
        true => array_input(&item, element),
        false => Ok(input(&item, element)?
            .map_or("NULL".to_owned(), |text| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))),
    };
    Ok(format!(
        "{{{}}}",
        array.entries().map(item).collect::<Result<Vec<_>, _>>()?.join(if element == "box" { ";" } else { "," })
    ))
}

/// Whatever does not fit a JSON form stays the server's own text.
pub fn output(text: &str, column: Type) -> Json {
    let converted = match column.element {
        // An array whose bounds do not start at 1 opens with them, and so stays text.
        Some((element, separator)) => array(&mut text.chars().peekable(), element, separator),
        None => scalar(text, column.oid),
    };
    converted.unwrap_or_else(|| Json::of(text))
}

fn scalar(text: &str, oid: u32) -> Option<Json> {
    match oid {
        16 => Some(Json::of(&(text == "t"))),
        17 => {
            let digits = text.strip_prefix("\\x")?;
            let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok());
            Some(super::base64(&bytes.collect::<Option<Vec<u8>>>()?))
        }
        // int8, int2, int4 and oid.
        20 | 21 | 23 | 26 => text.parse().ok().map(super::integer),
        // json, float4, float8 and jsonb. NaN and the infinities are not JSON.
        114 | 700 | 701 | 3802 => Json::parse(text),
        // timestamp, timestamptz and timetz.
        1114 | 1184 | 1266 if !text.ends_with("BC") => {
            let has_short_zone =
                text.len() > 3 && matches!(text.as_bytes()[text.len() - 3], b'+' | b'-') && text.contains(':');
            Some(Json::of(&(text.replacen(' ', "T", 1) + if has_short_zone { ":00" } else { "" })))
        }
        _ => None,
    }
}

fn array(text: &mut Peekable<Chars<'_>>, oid: u32, separator: char) -> Option<Json> {
    text.next_if_eq(&'{')?;
    let (element, mut items) = (Type { oid, element: None }, Vec::new());
    while text.next_if_eq(&'}').is_none() {
        items.push(match text.peek()? {
            '{' => array(text, oid, separator)?,
            '"' => {
                let mut item = String::new();
                text.next();
                while let Some(sign) = text.next().filter(|sign| *sign != '"') {
                    item.push(if sign == '\\' { text.next()? } else { sign });
                }
                output(&item, element)
            }
            _ => match std::iter::from_fn(|| text.next_if(|sign| *sign != separator && *sign != '}'))
                .collect::<String>()
                .as_str()
            {
                "NULL" => Json::of(&()),
                item => output(item, element),
            },
        });
        text.next_if_eq(&separator);
    }
    Some(Json::array(items))
}
