//! Reading `.netrc`, whose words may be spread over lines in any way.

use std::sync::LazyLock;

use detect::{known_key, stored_key};
use regex::Regex;

use super::stored::StoredKey;

static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(\\.|[^"\\])*"|\S+"#).expect("a valid pattern"));
/// The words that are followed by a value.
const KEYWORDS: [&str; 5] = ["machine", "login", "password", "account", "macdef"];

pub fn read(text: &str) -> Vec<StoredKey> {
    let mut found = Vec::new();
    let mut host = "";
    let mut keyword = None;
    let mut is_in_macro = false;
    for (number, line) in (1..).zip(text.lines()) {
        if is_in_macro {
            is_in_macro = !line.trim().is_empty();
            continue;
        }
        for word in WORD.find_iter(line).map(|word| word.as_str()) {
            let value = word.trim_matches('"');
            let mut detected = None;
            match keyword.take() {
                Some("machine") => host = value,
                Some("macdef") => is_in_macro = true,
                Some("password") => detected = stored_key(value),
                // Some services take their token as the login.
                Some(_) => detected = known_key(value),
                None if word.starts_with('#') => break,
                None if word.eq_ignore_ascii_case("default") => host = "",
                None => {
                    keyword = KEYWORDS.into_iter().find(|known| word.eq_ignore_ascii_case(known));
                    detected = known_key(value);
                }
            }
            found.extend(detected.map(|detected| StoredKey::on_line(number, host, detected)));
        }
    }
    found
}
