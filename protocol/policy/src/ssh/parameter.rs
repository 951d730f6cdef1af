//! A named command's parameter, and the values that it takes.

use protocol::text::all_of;
use serde::{Deserialize, Serialize};

use crate::pattern::Pattern;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Parameter {
    String { pattern: Option<Pattern> },
    Path { pattern: Option<Pattern> },
    Int { min: Option<i64>, max: Option<i64> },
    Enum { values: Vec<String> },
}

impl Parameter {
    pub(super) fn check(&self, value: &str) -> Result<String, String> {
        if value.starts_with('-') || value.contains(char::is_control) {
            return Err("must not start with `-` or hold a control character".to_owned());
        }
        let matches = |pattern: &Option<Pattern>| pattern.as_ref().is_none_or(|pattern| pattern.matches(value));
        let fits = match self {
            Self::String { pattern } => matches(pattern),
            Self::Path { pattern } => {
                matches(pattern) && !value.is_empty() && !value.split('/').any(|part| part == "..")
            }
            Self::Enum { values } => values.iter().any(|allowed| allowed == value),
            Self::Int { min, max } => {
                let range = min.unwrap_or(0)..=max.unwrap_or(i64::MAX);
                // The number is written afresh, since a shell reads a leading zero as octal.
                let number = value.parse::<i64>().ok().filter(|number| range.contains(number));
                return number.map(|number| number.to_string()).ok_or_else(|| format!("must be {}", self.describe()));
            }
        };
        if fits { Ok(value.to_owned()) } else { Err(format!("must be {}", self.describe())) }
    }

    pub fn describe(&self) -> String {
        let matching = |pattern: &Option<Pattern>| {
            pattern.as_ref().map_or(String::new(), |pattern| format!(" that matches `{}`", pattern.as_str()))
        };
        match self {
            Self::String { pattern } => format!("text{}", matching(pattern)),
            Self::Path { pattern } => format!("a path without `..`{}", matching(pattern)),
            Self::Int { min, max } => format!(
                "a whole number from {}{}",
                min.unwrap_or(0).max(0),
                max.map_or(String::new(), |max| format!(" to {max}"))
            ),
            Self::Enum { values } => format!("one of {}", all_of(values)),
        }
    }
}
