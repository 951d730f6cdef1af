//! Naming the character that a paste left in a file.

/// A character on this line of a file that a paste or an editor leaves and a parser rejects, with its fix.
/// Lines count from 1. Nothing else of the line is given, since it may hold a secret.
pub fn stray_character(file: &str, line_number: usize) -> Option<String> {
    let line = file.lines().nth(line_number.checked_sub(1)?)?;
    if line.contains('\r') {
        return Some(
            "a carriage return with no line feed after it. Save the file with LF or CRLF line ends".to_owned(),
        );
    }
    // In a string or a comment these characters do no harm. A line with a string that never closes is searched whole.
    let quotes_pair_up = line.matches('"').count() % 2 == 0;
    let harmless = regex::Regex::new(r#""(?:[^"\\]|\\.)*"|'[^']*'|#.*"#).expect("a valid pattern");
    let suspect = if quotes_pair_up { harmless.replace_all(line, "") } else { line.into() };
    for character in suspect.chars() {
        let (name, fix) = match character {
            '\u{a0}' | '\u{2007}' | '\u{202f}' => ("a no-break space", "Replace it with a plain space"),
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' => {
                ("a zero-width character", "Delete it, or type the line again")
            }
            '\u{2018}'..='\u{201f}' | '«' | '»' => ("a typographic quote", "Replace it with a straight quote"),
            _ if character.is_whitespace() && !character.is_ascii() => {
                ("a typographic space", "Replace it with a plain space")
            }
            _ => continue,
        };
        return Some(format!("{name} (U+{:04X}). {fix}", u32::from(character)));
    }
    None
}
