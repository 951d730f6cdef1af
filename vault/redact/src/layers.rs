//! Searching a text as it reads with its escapes undone, and mapping each find back to the text itself.

use std::ops::Range;

use crate::blank::merged;

/// Gives the places of what is looked for in one reading of a text.
pub(crate) type Finder<'a> = &'a dyn Fn(&[u8]) -> Vec<Range<usize>>;

const DEEPEST: usize = 3;

#[derive(Clone, Copy)]
enum Layer {
    Backslash,
    Percent,
    Entity,
    /// Base64 is often wrapped into lines.
    LineBreak,
    /// UTF-16 in a command's output reads as its letters with NULs between them.
    Nul,
}

/// What an escape stands for: at most one character.
#[derive(Default)]
struct Meaning {
    bytes: [u8; 4],
    length: usize,
}

/// Where `find` finds something in any reading of `text`. The places are sorted and do not overlap.
pub(crate) fn find_under_escapes(text: &[u8], find: Finder<'_>) -> Vec<Range<usize>> {
    search(text, find, Layer::Backslash.inner(), DEEPEST)
}

/// As `find_under_escapes`, and also right after a broken escape, such as a lone `%`, which reads as one escape with the
/// start of what is looked for. `find_ends` gives the places where the rest of that may stand.
pub(crate) fn find_after_broken_escapes(text: &[u8], find_ends: Finder<'_>, find: Finder<'_>) -> Vec<Range<usize>> {
    /// How far what an escape swallows can reach, when that is itself spelled with escapes.
    const REACH_BEFORE: usize = 128;
    /// Room for base64's padding.
    const REACH_AFTER: usize = 16;
    let ends = find_under_escapes(text, find_ends);
    if ends.is_empty() {
        return Vec::new();
    }
    let found = find_under_escapes(text, find);
    let mut places = found.clone();
    for end in ends {
        let next = found.get(found.partition_point(|place| place.end <= end.start));
        if next.is_some_and(|place| place.start < end.start && place.end >= end.end) {
            continue;
        }
        let earliest = end.start.saturating_sub(REACH_BEFORE);
        for opener in memchr::memchr3_iter(b'\\', b'%', b'&', &text[earliest..end.start]) {
            let start = earliest + opener + 1;
            let after_it = find_under_escapes(&text[start..text.len().min(end.end + REACH_AFTER)], find);
            places.extend(after_it.into_iter().map(|place| start + place.start..start + place.end));
        }
    }
    merged(places)
}

/// How many of the first bytes of `text` a broken escape before it could take for its own.
pub(crate) fn swallowable_bytes(text: &[u8]) -> usize {
    let hex_digits = |from: usize| text.iter().skip(from).take(4).take_while(|byte| byte.is_ascii_hexdigit()).count();
    let of_a_code = if matches!(text.first(), Some(b'u' | b'x')) { 1 + hex_digits(1) } else { hex_digits(0) };
    let of_an_entity = text.iter().take(9).position(|byte| *byte == b';').map_or(0, |at| at + 1);
    // The first byte may itself be spelled as an escape, whose backslash a lone backslash before it takes.
    of_a_code.max(of_an_entity).max(1)
}

/// `text` with escapes undone until none is left. `None` if they go deeper than anyone writes them.
pub(crate) fn fully_unescaped(text: &[u8]) -> Option<Vec<u8>> {
    const MOST_ROUNDS: usize = 8;
    let mut text = text.to_vec();
    for _ in 0..MOST_ROUNDS {
        let length = text.len();
        for layer in [Layer::Backslash, Layer::Percent, Layer::Entity, Layer::Nul] {
            text = layer.decode(&text).unwrap_or(text);
        }
        if text.len() == length {
            return Some(text);
        }
    }
    None
}

fn search(text: &[u8], find: Finder<'_>, layers: &[Layer], depth: usize) -> Vec<Range<usize>> {
    let mut places = find(text);
    for layer in layers.iter().filter(|_| depth > 0) {
        if let Some(decoded) = layer.decode(text) {
            places.extend(layer.map_back(text, search(&decoded, find, layer.inner(), depth - 1)));
        }
    }
    merged(places)
}

impl Layer {
    /// The layers that are undone inside this layer.
    fn inner(self) -> &'static [Self] {
        match self {
            Self::Backslash => &[Self::Backslash, Self::Percent, Self::Entity, Self::LineBreak, Self::Nul],
            Self::Percent | Self::Entity => &[Self::Backslash, Self::Percent, Self::Entity],
            Self::LineBreak | Self::Nul => &[],
        }
    }

    /// `None` if the text has no escape of this kind.
    fn decode(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut escapes = self.escapes(text).peekable();
        escapes.peek()?;
        let (mut decoded, mut copied) = (Vec::with_capacity(text.len()), 0);
        for (place, meaning) in escapes {
            decoded.extend_from_slice(&text[copied..place.start]);
            decoded.extend_from_slice(&meaning.bytes[..meaning.length]);
            copied = place.end;
        }
        decoded.extend_from_slice(&text[copied..]);
        Some(decoded)
    }

    fn map_back(self, text: &[u8], places: Vec<Range<usize>>) -> impl Iterator<Item = Range<usize>> {
        let (mut escapes, mut shrunk) = (self.escapes(text).peekable(), 0);
        let mut source = move |offset: usize| {
            while let Some((place, meaning)) = escapes.next_if(|(place, _)| place.start - shrunk < offset) {
                shrunk += place.len() - meaning.length;
            }
            offset + shrunk
        };
        places.into_iter().map(move |place| {
            // A line break just before a find is not part of it.
            let start = source(place.start);
            let skipped = if let Self::LineBreak = self {
                text.len() - start - text[start..].trim_ascii_start().len()
            } else {
                0
            };
            start + skipped..source(place.end)
        })
    }

    fn escapes(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Meaning)> {
        let (opener, other_opener) = match self {
            Self::Backslash => (b'\\', b'\\'),
            Self::Percent => (b'%', b'%'),
            Self::Entity => (b'&', b'&'),
            Self::LineBreak => (b'\n', b'\r'),
            Self::Nul => (0, 0),
        };
        let mut searched = 0;
        std::iter::from_fn(move || {
            loop {
                let start = searched + memchr::memchr2(opener, other_opener, &text[searched..])?;
                searched = start + 1;
                if let Some((length, meaning)) = self.read(&text[start..]) {
                    searched = start + length;
                    return Some((start..searched, meaning));
                }
            }
        })
    }

    /// The length and meaning of the escape that `text` starts with.
    fn read(self, text: &[u8]) -> Option<(usize, Meaning)> {
        match (self, text.get(1)) {
            (Self::LineBreak, _) => Some((text.len() - text.trim_ascii_start().len(), Meaning::default())),
            (Self::Nul, _) => Some((text.iter().take_while(|byte| **byte == 0).count(), Meaning::default())),
            (Self::Percent, _) => Some((3, Meaning::byte(number(text.get(1..3)?, 16)? as u8))),
            (Self::Backslash, Some(b'x')) => Some((4, Meaning::byte(number(text.get(2..4)?, 16)? as u8))),
            (Self::Backslash, Some(b'u')) => {
                let unit = |at: usize| number(text.get(at..at + 6)?.strip_prefix(b"\\u")?, 16).map(|unit| unit as u16);
                let character =
                    char::decode_utf16([unit(0), unit(6)].into_iter().map_while(|unit| unit)).next()?.ok()?;
                Some((6 * character.len_utf16(), Meaning::of(character)))
            }
            (Self::Backslash, letter) => {
                let index = memchr::memchr(*letter?, b"nrtbf\"'/\\")?;
                Some((2, Meaning::byte(b"\n\r\t\x08\x0c\"'/\\"[index])))
            }
            (Self::Entity, _) => {
                let end = text.iter().take(10).position(|byte| *byte == b';')?;
                let character = match &text[1..end] {
                    b"amp" => '&',
                    b"lt" => '<',
                    b"gt" => '>',
                    b"quot" => '"',
                    b"apos" => '\'',
                    b"sol" => '/',
                    b"bsol" => '\\',
                    b"plus" => '+',
                    b"equals" => '=',
                    b"lowbar" => '_',
                    b"colon" => ':',
                    b"period" => '.',
                    [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
                    name => char::from_u32(number(name.strip_prefix(b"#")?, 10)?)?,
                };
                Some((end + 1, Meaning::of(character)))
            }
        }
    }
}

impl Meaning {
    fn byte(byte: u8) -> Self {
        Self { bytes: [byte, 0, 0, 0], length: 1 }
    }

    fn of(character: char) -> Self {
        let mut bytes = [0; 4];
        let length = character.encode_utf8(&mut bytes).len();
        Self { bytes, length }
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(std::str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?, radix).ok()
}
