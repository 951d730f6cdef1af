//! Making untrusted text safe to show to a person.

/// One line in which every character can be seen: nothing breaks the line, turns it round or pads it.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            ' ' => {
                let run = 1 + std::iter::from_fn(|| characters.next_if_eq(&' ')).count();
                shown.push_str(&if run > 2 { format!(" [{run} spaces] ") } else { " ".repeat(run) });
            }
            '"' | '\'' | '\\' => shown.push(character),
            // Letters and symbols by their Unicode class, yet drawn as blanks.
            '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' | '\u{fffc}' | '\u{1d159}' => {
                shown.extend(character.escape_unicode());
            }
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// At most `limit` bytes of `text`, with a mark where more was left out.
pub fn clip(text: &str, limit: usize) -> String {
    match prefix(text, limit) {
        kept if kept.len() == text.len() => kept.to_owned(),
        kept => format!("{kept}… [cut: {} more bytes]", text.len() - kept.len()),
    }
}

/// The longest start of `text` that fits `limit` bytes.
pub fn prefix(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The first items of a list, for a message.
pub fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.as_ref().to_owned()).collect();
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A whole list. A long one says its length first, in case the end is out of sight.
pub fn all_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    let count = if items.len() > 5 { format!("({} in all) ", items.len()) } else { String::new() };
    count + &some_of(items, usize::MAX)
}

/// A length of time as people write it: `90` is `1m30s`.
pub fn duration(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String =
        parts.iter().filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")).collect();
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// `word` as one argument of a POSIX shell, quoted only where it has to be.
pub fn shell_word(word: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@,+".contains(&byte);
    if !word.is_empty() && word.bytes().all(plain) {
        word.to_owned()
    } else {
        // fish reads a backslash even inside single quotes, so that goes outside them too.
        format!(
            "'{}'",
            word.chars()
                .map(|sign| if "'\\".contains(sign) { format!("'\\{sign}'") } else { sign.into() })
                .collect::<String>()
        )
    }
}

/// Whether `pattern`, with `*` and `?` as OpenSSH reads them, matches all of `name` in any letter case.
pub fn matches_wildcards(pattern: &str, name: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern.eq_ignore_ascii_case(name);
    }
    let expression = regex::escape(&pattern.to_ascii_lowercase()).replace(r"\*", ".*").replace(r"\?", ".");
    regex::Regex::new(&format!("^{expression}$")).is_ok_and(|regex| regex.is_match(&name.to_ascii_lowercase()))
}

/// A character on this line of a file that a paste or an editor leaves and a parser rejects, with its cure.
/// Lines count from 1. Nothing else of the line is given, since it may hold a secret.
pub fn stray_character(file: &str, line_number: usize) -> Option<String> {
    let line = file.lines().nth(line_number.checked_sub(1)?)?;
    if line.contains('\r') {
        return Some(
            "a carriage return with no line feed after it. Save the file with LF or CRLF line ends".to_owned(),
        );
    }
    // In a string or a comment these characters do no harm. A string that never closes is looked at.
    let quotes_pair_up = line.matches('"').count() % 2 == 0;
    let harmless = regex::Regex::new(r#""(?:[^"\\]|\\.)*"|'[^']*'|#.*"#).expect("a valid pattern");
    let suspect = if quotes_pair_up { harmless.replace_all(line, "") } else { line.into() };
    for character in suspect.chars() {
        let (name, cure) = match character {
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
        return Some(format!("{name} (U+{:04X}). {cure}", u32::from(character)));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(
            visible("a\nb\u{202e}c\u{200b}\u{1b}[2J\u{3164}\u{a0}"),
            r"a\nb\u{202e}c\u{200b}\u{1b}[2J\u{3164}\u{a0}"
        );
        assert_eq!(visible(&format!("a{}b", " ".repeat(300))), "a [300 spaces] b");
        assert_eq!(visible("café \"日本\""), "café \"日本\"");
    }

    #[test]
    fn a_cut_is_marked_and_falls_between_characters() {
        assert_eq!(clip("aéb", 2), "a… [cut: 3 more bytes]");
        assert_eq!(clip("aéb", 4), "aéb");
    }

    #[test]
    fn durations_read_naturally() {
        assert_eq!([300, 90, 9000, 0].map(duration), ["5m", "1m30s", "2h30m", "0s"]);
    }
}
