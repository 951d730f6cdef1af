//! MySQL's and MariaDB's binary forms.

use policy::ValueClass;
use protocol::json::{Json, is_container};
use sqlx::mysql::MySqlColumn;
use sqlx::{Column, MySql, TypeInfo};

use crate::db::value;

#[derive(Clone, PartialEq)]
pub enum Input {
    Null,
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bytes(Vec<u8>),
    /// A decimal goes as text too, and so keeps its digits.
    Text(String),
}

impl Input {
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_) | Self::Float(_))
    }

    pub fn into_text(self) -> Self {
        self.as_text().map_or(self, Self::Text)
    }

    pub fn as_text(&self) -> Option<String> {
        match self {
            Self::Signed(number) => Some(number.to_string()),
            Self::Unsigned(number) => Some(number.to_string()),
            Self::Float(number) => Some(number.to_string()),
            Self::Text(text) => Some(text.clone()),
            Self::Null | Self::Bytes(_) => None,
        }
    }
}

/// A value that does not fit its declared type goes as text, for the server to judge.
pub fn input(value: &Json, declared: &str) -> Input {
    if value.text() == "null" {
        return Input::Null;
    }
    let plain = value.plain_text();
    let typed = match ValueClass::of(declared) {
        ValueClass::Text | ValueClass::Timestamp => None,
        ValueClass::Float => value.text().parse().ok().map(Input::Float),
        ValueClass::Bytes => value::bytes(value).map(Input::Bytes),
        _ if declared == "json" => Some(json_input(value, &plain)),
        _ => whole_number_input(value.text()),
    };
    typed.unwrap_or(Input::Text(plain))
}

/// A time that has an offset, as MySQL spells it in UTC.
pub fn in_utc(value: &Json) -> Option<String> {
    let time: jiff::Timestamp = value.as_string()?.parse().ok()?;
    Some(time.to_string().replace('T', " ").replace('Z', ""))
}

/// An object or a list may have come as the string of its JSON.
fn json_input(value: &Json, plain: &str) -> Input {
    let is_structured = is_container(plain) && Json::parse(plain).is_some();
    Input::Text(if is_structured { plain } else { value.text() }.to_owned())
}

fn whole_number_input(json: &str) -> Option<Input> {
    if let Ok(flag) = json.parse::<bool>() {
        return Some(Input::Signed(flag.into()));
    }
    if let Ok(number) = json.parse() {
        return Some(Input::Signed(number));
    }
    json.parse().ok().map(Input::Unsigned)
}

/// Whether the column has a character set.
pub fn is_text(column: &MySqlColumn) -> bool {
    <str as sqlx::Type<MySql>>::compatible(column.type_info())
}

/// A value as the binary protocol carries it. A TIMESTAMP is in the session's zone, which has `offset`.
pub fn output(bytes: &[u8], column: &MySqlColumn, is_mariadb_json: bool, offset: &str) -> Json {
    let type_name = column.type_info().name();
    let text = std::str::from_utf8(bytes).ok();
    let converted = match type_name.split(' ').next().unwrap_or_default() {
        "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => {
            Some(value::integer(little_endian_integer(bytes, type_name)))
        }
        "BIT" => Some(value::integer(append_bytes(0, bytes))),
        "FLOAT" => bytes.try_into().ok().map(|bytes| Json::of(&f32::from_le_bytes(bytes))),
        "DOUBLE" => bytes.try_into().ok().map(|bytes| Json::of(&f64::from_le_bytes(bytes))),
        "DATE" => Some(Json::of(&TimeFields(bytes).date())),
        "TIME" => Some(Json::of(&TimeFields(bytes).duration())),
        "DATETIME" => Some(Json::of(&TimeFields(bytes).date_and_time())),
        "TIMESTAMP" => Some(Json::of(&format!("{}{offset}", TimeFields(bytes).date_and_time()))),
        "DECIMAL" | "ENUM" | "SET" => text.map(Json::of),
        "JSON" => text.map(|text| Json::parse(text).unwrap_or_else(|| Json::of(text))),
        _ if is_mariadb_json => text.map(container_or_string),
        _ if is_text(column) => text.map(Json::of),
        _ => None,
    };
    converted.unwrap_or_else(|| value::base64(bytes))
}

fn container_or_string(text: &str) -> Json {
    match Json::parse(text) {
        Some(json) if is_container(json.text()) => json,
        _ => Json::of(text),
    }
}

fn little_endian_integer(bytes: &[u8], type_name: &str) -> i128 {
    let is_negative = !type_name.ends_with("UNSIGNED") && bytes.last().is_some_and(|byte| *byte >= 0x80);
    // Starting from all ones extends the sign.
    append_bytes(if is_negative { -1 } else { 0 }, bytes.iter().rev())
}

/// Shifts the bytes into `number` from the right, the most significant first.
fn append_bytes<'a>(mut number: i128, bytes: impl IntoIterator<Item = &'a u8>) -> i128 {
    for byte in bytes {
        number = number << 8 | i128::from(*byte);
    }
    number
}

/// A date or a time. The first byte is a length, and fields that are zero at the end are left out.
struct TimeFields<'a>(&'a [u8]);

impl TimeFields<'_> {
    fn field(&self, offset: usize, length: usize) -> i128 {
        append_bytes(0, self.0.iter().skip(offset).take(length).rev())
    }

    fn date(&self) -> String {
        let year = self.field(1, 2);
        let month = self.field(3, 1);
        let day = self.field(4, 1);
        format!("{year:04}-{month:02}-{day:02}")
    }

    fn date_and_time(&self) -> String {
        let hour = self.field(5, 1);
        format!("{}T{hour:02}:{}", self.date(), self.minutes_onwards(6))
    }

    /// TIME is a length of time: it has a sign, and may be longer than a day.
    fn duration(&self) -> String {
        let sign = if self.field(1, 1) == 1 { "-" } else { "" };
        let days = self.field(2, 4);
        let hours = 24 * days + self.field(6, 1);
        format!("{sign}{hours:02}:{}", self.minutes_onwards(7))
    }

    fn minutes_onwards(&self, offset: usize) -> String {
        let minutes = self.field(offset, 1);
        let seconds = self.field(offset + 1, 1);
        let microseconds = self.field(offset + 2, 4);
        let fraction = format!(".{microseconds:06}");
        format!("{minutes:02}:{seconds:02}{}", fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parameter_goes_as_its_declared_type_or_else_as_text() {
        let text = |text: &str| Input::Text(text.to_owned());
        for (json, declared, expected) in [
            ("null", "int", Input::Null),
            ("-7", "int", Input::Signed(-7)),
            ("true", "bool", Input::Signed(1)),
            ("18446744073709551615", "bigint", Input::Unsigned(u64::MAX)),
            ("1.10", "decimal", text("1.10")),
            ("1.5", "double", Input::Float(1.5)),
            ("7", "text", text("7")),
            (r#""7x""#, "int", text("7x")),
            (r#""AP8=""#, "blob", Input::Bytes(vec![0, 255])),
            (r#""word""#, "json", text(r#""word""#)),
            (r#""[1, 2]""#, "json", text("[1, 2]")),
        ] {
            assert!(input(&Json::parse(json).unwrap(), declared) == expected, "{json} as {declared}");
        }
    }

    #[test]
    fn only_a_time_with_an_offset_is_moved_to_utc() {
        assert_eq!(in_utc(&Json::of("2024-03-01T01:00:00.5+02:00")).unwrap(), "2024-02-29 23:00:00.5");
        assert_eq!(in_utc(&Json::of("2024-03-01 01:00:00")), None);
    }

    #[test]
    fn an_integer_has_a_sign_unless_its_type_is_unsigned() {
        for (bytes, type_name, number) in [
            (&[0xff][..], "TINYINT", -1),
            (&[0xff], "TINYINT UNSIGNED", 255),
            (&[0x80, 0x01], "SMALLINT", 384),
            (&i64::MIN.to_le_bytes(), "BIGINT", i64::MIN.into()),
            (&[0xff; 8], "BIGINT UNSIGNED", u64::MAX.into()),
        ] {
            assert_eq!(little_endian_integer(bytes, type_name), number);
        }
    }

    #[test]
    fn fields_that_a_time_leaves_out_are_zero() {
        for (bytes, text) in [
            (&[0][..], "0000-00-00T00:00:00"),
            (&[4, 0xe8, 0x07, 2, 29], "2024-02-29T00:00:00"),
            (&[7, 0xe8, 0x07, 2, 29, 23, 59, 50], "2024-02-29T23:59:50"),
            (&[11, 0xe8, 0x07, 2, 29, 1, 2, 3, 0xe8, 0x03, 0, 0], "2024-02-29T01:02:03.001"),
        ] {
            assert_eq!(TimeFields(bytes).date_and_time(), text);
        }
        assert_eq!(TimeFields(&[0]).duration(), "00:00:00");
        assert_eq!(TimeFields(&[8, 1, 34, 0, 0, 0, 22, 59, 59]).duration(), "-838:59:59");
    }
}
