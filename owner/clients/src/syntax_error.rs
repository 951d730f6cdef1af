//! The error for a file that cannot be parsed. It never quotes the file, which may hold keys.

use anyhow::{Error, anyhow};
use config::stray_character;

/// `expected` finishes the sentence "line 3 is not …".
pub fn syntax_error(text: &str, line: usize, expected: &str) -> Error {
    if let Some(stray) = stray_character(text, line) {
        return anyhow!("line {line} is not {expected}: it has {stray}");
    }
    // A parser may notice only later that a string did not close, or that an indent was not made of plain spaces.
    for earlier in (line.saturating_sub(2)..line).rev() {
        if let Some(stray) = stray_character(text, earlier) {
            return anyhow!("line {line} is not {expected}. Line {earlier} has {stray}");
        }
    }
    anyhow!("line {line} is not {expected}")
}
