//! PostgreSQL's text forms.

use std::iter::Peekable;
use std::str::Chars;

use protocol::json::{Json, is_container, push_member};

use crate::db::value;

/// Built-in types.
pub mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const DATE: u32 = 1082;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const TIMETZ: u32 = 1266;
    pub const NUMERIC: u32 = 1700;
    pub const RECORD: u32 = 2249;
    pub const RECORD_ARRAY: u32 = 2287;
    pub const JSONB: u32 = 3802;
}

/// A column's type.
#[derive(Debug, Clone, Copy)]
pub struct Type {
    pub oid: u32,
    /// Set if the type is an array.
    pub element: Option<Element>,
}

#[derive(Debug, Clone, Copy)]
pub struct Element {
    pub oid: u32,
    pub separator: char,
}

/// The text from which the server reads `value` as the type of this name. `Ok(None)` is NULL.
pub fn input(value: &Json, type_name: &str) -> Result<Option<String>, &'static str> {
    if value.text() == "null" {
        return Ok(None);
    }
    // An object or a list may have come as the string of its JSON.
    let inside_string = value.as_string().and_then(|text| Json::parse(&text));
    let structured = match &inside_string {
        Some(inner) if is_container(inner.text()) => inner,
        _ => value,
    };
    let text = match type_name {
        "json" | "jsonb" => structured.text().to_owned(),
        "bytea" => bytea_input(value)?,
        _ => match type_name.strip_suffix("[]") {
            Some(element_type) if structured.text().starts_with('[') => array_input(structured, element_type)?,
            _ => value.plain_text(),
        },
    };
    Ok(Some(text))
}

fn bytea_input(value: &Json) -> Result<String, &'static str> {
    Ok(format!("\\x{}", hex::encode(value::bytes(value).ok_or("it must be base64")?)))
}

fn array_input(array: &Json, element_type: &str) -> Result<String, &'static str> {
    let mut items = Vec::new();
    for (_, item) in array.entries() {
        // In an array of JSON, a list is an element and not another dimension.
        if item.text().starts_with('[') && !element_type.starts_with("json") {
            items.push(array_input(&item, element_type)?);
            continue;
        }
        items.push(match input(&item, element_type)? {
            Some(text) => format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")),
            None => "NULL".to_owned(),
        });
    }
    let separator = if element_type == "box" { ";" } else { "," };
    Ok(format!("{{{}}}", items.join(separator)))
}

/// Whatever does not fit a JSON form stays the server's own text.
pub fn output(text: &str, column: Type) -> Json {
    let converted = match column.element {
        // An array whose bounds do not start at 1 opens with them, and so stays text.
        Some(element) => array(&mut text.chars().peekable(), element.oid, element.separator),
        None => scalar(text, column.oid),
    };
    converted.unwrap_or_else(|| Json::of(text))
}

fn scalar(text: &str, type_oid: u32) -> Option<Json> {
    match type_oid {
        oid::BOOL => Some(Json::of(&(text == "t"))),
        oid::BYTEA => bytea_output(text),
        oid::INT2 | oid::INT4 | oid::INT8 | oid::OID => text.parse().ok().map(value::integer),
        // NaN and the infinities are not JSON, and so stay text.
        oid::JSON | oid::JSONB | oid::FLOAT4 | oid::FLOAT8 => Json::parse(text),
        // In an array, a time keeps the server's `DateStyle`.
        oid::TIMESTAMP | oid::TIMESTAMPTZ
            if text.ends_with("BC") || text.find('-').is_none_or(|at| !(4..=6).contains(&at)) =>
        {
            None
        }
        oid::TIMESTAMP | oid::TIMESTAMPTZ | oid::TIMETZ => Some(Json::of(&iso_time(text))),
        _ => None,
    }
}

/// Reads either form that the server's `bytea_output` may name. The text may have been cut anywhere.
fn bytea_output(text: &str) -> Option<Json> {
    if let Some(digits) = text.strip_prefix("\\x") {
        return Some(value::base64(&hex::decode(digits.get(..digits.len() & !1)?).ok()?));
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    loop {
        let (byte, length) = match rest {
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', octal @ ..] if octal.len() >= 3 => {
                (u8::from_str_radix(str::from_utf8(&octal[..3]).ok()?, 8).ok()?, 4)
            }
            [] | [b'\\', ..] => return Some(value::base64(&bytes)),
            [plain, ..] => (*plain, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

/// The server writes a space for the `T`, and `+02` for `+02:00`.
fn iso_time(text: &str) -> String {
    let has_short_zone = text.len() > 3 && matches!(text.as_bytes()[text.len() - 3], b'+' | b'-') && text.contains(':');
    let mut time = text.replacen(' ', "T", 1);
    if has_short_zone {
        time.push_str(":00");
    }
    time
}

fn array(text: &mut Peekable<Chars<'_>>, oid: u32, separator: char) -> Option<Json> {
    text.next_if_eq(&'{')?;
    let element = Type { oid, element: None };
    // The list is built as one text, since a list of values takes many times the memory of small ones.
    let mut items = String::from("[");
    while text.next_if_eq(&'}').is_none() {
        let item = match text.peek()? {
            '{' => array(text, oid, separator)?,
            '"' => output(&quoted_item(text)?, element),
            _ => match bare_item(text, separator).as_str() {
                "NULL" => Json::of(&()),
                item => output(item, element),
            },
        };
        push_member(&mut items, "", item.text());
        text.next_if_eq(&separator);
    }
    Some(Json::from_edited(items + "]"))
}

fn quoted_item(text: &mut Peekable<Chars<'_>>) -> Option<String> {
    text.next_if_eq(&'"')?;
    let mut item = String::new();
    loop {
        match text.next()? {
            '"' => return Some(item),
            '\\' => item.push(text.next()?),
            character => item.push(character),
        }
    }
}

fn bare_item(text: &mut Peekable<Chars<'_>>, separator: char) -> String {
    let mut item = String::new();
    while let Some(character) = text.next_if(|next| *next != separator && *next != '}') {
        item.push(character);
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_is_written_as_the_server_reads_its_type() {
        for (json, type_name, expected) in [
            ("null", "integer", Ok(None)),
            (r#""null""#, "text", Ok(Some("null"))),
            ("12345678901234567890.10", "numeric", Ok(Some("12345678901234567890.10"))),
            (r#""word""#, "jsonb", Ok(Some(r#""word""#))),
            (r#""{\"a\": 1}""#, "jsonb", Ok(Some(r#"{"a":1}"#))),
            (r#""AP8=""#, "bytea", Ok(Some(r"\x00ff"))),
            (r#""not base64""#, "bytea", Err("it must be base64")),
            ("[[1, null], [3, 4]]", "integer[]", Ok(Some(r#"{{"1",NULL},{"3","4"}}"#))),
            (r#"["a\",\\", "NULL"]"#, "text[]", Ok(Some(r#"{"a\",\\","NULL"}"#))),
            (r#""{1,2}""#, "integer[]", Ok(Some("{1,2}"))),
            ("[[1], 2]", "json[]", Ok(Some(r#"{"[1]","2"}"#))),
        ] {
            let expected = expected.map(|text| text.map(str::to_owned));
            assert_eq!(input(&Json::parse(json).unwrap(), type_name), expected, "{json} as {type_name}");
        }
    }

    #[test]
    fn a_value_becomes_json_or_stays_the_servers_text() {
        for (text, oid, json) in [
            ("t", oid::BOOL, "true"),
            ("-7", oid::INT2, "-7"),
            ("9007199254740993", oid::INT8, r#""9007199254740993""#),
            ("1.10", oid::NUMERIC, r#""1.10""#),
            ("1.5e+300", oid::FLOAT8, "1.5e+300"),
            ("NaN", oid::FLOAT8, r#""NaN""#),
            (r#"{"a": [1.10]}"#, oid::JSONB, r#"{"a":[1.10]}"#),
            (r"\x00ff", oid::BYTEA, r#""AP8=""#),
            (r"\x00ff0", oid::BYTEA, r#""AP8=""#),
            (r"a\\\377\0", oid::BYTEA, r#""YVz/""#),
            ("2024-02-29 10:00:00", oid::TIMESTAMP, r#""2024-02-29T10:00:00""#),
            ("2024-02-29 10:00:00+02", oid::TIMESTAMPTZ, r#""2024-02-29T10:00:00+02:00""#),
            ("2024-02-29 10:00:00+05:30", oid::TIMESTAMPTZ, r#""2024-02-29T10:00:00+05:30""#),
            ("0044-03-15 10:00:00 BC", oid::TIMESTAMP, r#""0044-03-15 10:00:00 BC""#),
            ("-infinity", oid::TIMESTAMP, r#""-infinity""#),
        ] {
            assert_eq!(output(text, Type { oid, element: None }).text(), json, "{text}");
        }
    }

    #[test]
    fn an_array_becomes_a_list_unless_it_has_bounds_or_is_cut() {
        for (text, oid, json) in [
            ("{}", oid::INT4, "[]"),
            ("{{1,NULL},{3,4}}", oid::INT4, "[[1,null],[3,4]]"),
            (r#"{a,"NULL","b,\"}"}"#, oid::TEXT, r#"["a","NULL","b,\"}"]"#),
            ("[0:1]={1,2}", oid::INT4, r#""[0:1]={1,2}""#),
            ("{1,2", oid::INT4, r#""{1,2""#),
        ] {
            let column = Type { oid: 0, element: Some(Element { oid, separator: ',' }) };
            assert_eq!(output(text, column).text(), json, "{text}");
        }
    }
}
