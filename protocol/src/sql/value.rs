//! The conversions that every database shares.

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
