//! SQL as tokens, just far enough to tell code from what is quoted or a comment.

use crate::db::engine::Engine;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// `$1` or `?`.
    Placeholder,
    Quoted,
    Sign,
    /// A quote or a comment that never ends. The server may have a setting by which it does.
    Unclosed,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.text.eq_ignore_ascii_case(word))
    }
}

/// A token's kind and length. No kind is space or a comment, and no length means that it never ends.
type Found = (Option<Kind>, Option<usize>);

pub fn tokens(engine: Engine, sql: &str) -> Vec<Token<'_>> {
    let (mut tokens, mut start) = (Vec::new(), 0);
    while start < sql.len() {
        let rest = &sql[start..];
        let own = if engine == Engine::Postgres { of_postgres(rest) } else { of_mysql(rest) };
        let (kind, length) = match own.unwrap_or_else(|| of_both(rest)) {
            (kind, Some(length)) => (kind, length),
            (_, None) => (Some(Kind::Unclosed), rest.len()),
        };
        tokens.extend(kind.map(|kind| Token { kind, text: &rest[..length], start }));
        start += length;
    }
    tokens
}

fn of_postgres(rest: &str) -> Option<Found> {
    Some(match rest.as_bytes() {
        [b'-', b'-', ..] => (None, Some(rest.find(['\n', '\r']).unwrap_or(rest.len()))),
        [b'/', b'*', ..] => (None, nested_comment(rest)),
        [b'e' | b'E', b'\'', ..] => (Some(Kind::Quoted), quoted(&rest[1..], true).map(|length| length + 1)),
        [b'\'' | b'"', ..] => (Some(Kind::Quoted), quoted(rest, false)),
        [b'$', b'0'..=b'9', ..] => (Some(Kind::Placeholder), Some(1 + run_of(&rest[1..], |it| it.is_ascii_digit()))),
        [b'$', ..] => {
            let tag = rest
                .get(..2 + run_of(&rest[1..], |it| it != '$' && is_in_word(it)))
                .filter(|tag| tag.ends_with('$'))?;
            (Some(Kind::Quoted), rest[tag.len()..].find(tag).map(|inside| inside + 2 * tag.len()))
        }
        _ => return None,
    })
}

fn of_mysql(rest: &str) -> Option<Found> {
    Some(match rest.as_bytes() {
        [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ', ..] => (None, Some(rest.find('\n').unwrap_or(rest.len()))),
        // The server runs what is in these. A version may follow the mark.
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => {
            let mark = 1 + rest.find('!')?;
            (Some(Kind::Sign), Some(mark + run_of(&rest[mark..], |it| it.is_ascii_digit())))
        }
        [b'/', b'*', ..] => (None, rest[2..].find("*/").map(|inside| inside + 4)),
        [b'\'' | b'"', ..] => (Some(Kind::Quoted), quoted(rest, true)),
        [b'`', ..] => (Some(Kind::Quoted), quoted(rest, false)),
        [b'?', ..] => (Some(Kind::Placeholder), Some(1)),
        [b'@', b'@', ..] => (Some(Kind::Sign), Some(2)),
        _ => return None,
    })
}

fn of_both(rest: &str) -> Found {
    match run_of(rest, is_in_word) {
        0 if rest.as_bytes()[0] <= b' ' => (None, Some(1)),
        0 => (Some(Kind::Sign), Some(1)),
        length => (Some(Kind::Word), Some(length)),
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '$') || !character.is_ascii()
}

fn run_of(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|character| !belongs(character)).unwrap_or(text.len())
}

/// The length of the quoted text that `rest` starts with.
fn quoted(rest: &str, has_backslash_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (rest.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if has_backslash_escapes => at += 2,
            byte if byte != bytes[0] => at += 1,
            quote if bytes.get(at + 1) == Some(&quote) => at += 2,
            _ => return Some(at + 1),
        }
    }
}

fn nested_comment(rest: &str) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match rest.as_bytes().get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}
