//! The conversions that every database shares.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use protocol::json::Json;

/// Many clients read a JSON number as a double, which holds whole numbers up to this.
const LARGEST_EXACT: u128 = 1 << 53;

pub fn integer(number: i128) -> Json {
    if number.unsigned_abs() <= LARGEST_EXACT { Json::of(&number) } else { Json::of(&number.to_string()) }
}

pub fn base64(bytes: &[u8]) -> Json {
    Json::of(&STANDARD.encode(bytes))
}

pub(crate) fn bytes(value: &Json) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_string()?).ok()
}

/// Names for a row's columns. A repeated one gets `_2`, `_3` and so on, so that both survive.
pub fn distinct_names<'a>(columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let columns: Vec<&str> = columns.collect();
    let mut names: Vec<String> = Vec::new();
    for column in &columns {
        let mut name = (*column).to_owned();
        let mut number = 1;
        // A numbered name must not take one that a later column really has.
        while names.contains(&name) || (number > 1 && columns.contains(&name.as_str())) {
            number += 1;
            name = format!("{column}_{number}");
        }
        names.push(name);
    }
    names
}
