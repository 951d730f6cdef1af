//! The conversions that every database shares.

use std::collections::{HashMap, HashSet};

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

/// Names for a row's columns. A repeated name gets `_2`, `_3` and so on, so that both survive.
pub fn distinct_names<'a>(columns: impl Iterator<Item = &'a str>) -> Vec<String> {
    let columns: Vec<&str> = columns.collect();
    let real: HashSet<&str> = columns.iter().copied().collect();
    let mut last_numbers: HashMap<&str, usize> = HashMap::new();
    let mut names = Vec::new();
    for column in columns {
        let number = last_numbers.entry(column).or_default();
        names.push(loop {
            *number += 1;
            if *number == 1 {
                break column.to_owned();
            }
            // A numbered name must not be the real name of another column.
            let name = format!("{column}_{number}");
            if !real.contains(name.as_str()) {
                break name;
            }
        });
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_that_a_double_cannot_hold_becomes_a_string() {
        assert_eq!(integer(1 << 53).text(), "9007199254740992");
        assert_eq!(integer((1 << 53) + 1).text(), r#""9007199254740993""#);
        assert_eq!(integer(i64::MIN.into()).text(), r#""-9223372036854775808""#);
    }

    #[test]
    fn every_column_gets_a_name_of_its_own() {
        let names = distinct_names(["a", "a", "a_2", "a", "a_2", "b"].into_iter());
        assert_eq!(names, ["a", "a_3", "a_2", "a_4", "a_2_2", "b"]);
    }
}
