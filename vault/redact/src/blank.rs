//! Putting the mark in place of what was found, in plain text and inside JSON's tokens.

use std::ops::Range;

use protocol::REDACTION_MARK;
use protocol::json::Json;
use protocol::json::string_end;

/// What takes the place of a secret in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fill {
    Mark,
    /// The mark if it fits, and then `*`. For a body whose length has been promised, or that has lengths inside.
    SameLength,
}

/// Sorts places, and joins those that overlap.
pub(crate) fn merged(mut places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    places.sort_unstable_by_key(|place| place.start);
    places.dedup_by(|next, earlier| {
        let overlaps = next.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(next.end);
        }
        overlaps
    });
    places
}

/// Widens sorted places to the words around them, so that a mark does not show where a match ended.
pub(crate) fn whole_words(text: &[u8], places: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    let mut words: Vec<Range<usize>> = Vec::new();
    for place in places {
        let covered = words.last().map_or(0, |word| word.end);
        let mut start = place.start;
        if start > covered {
            start -= text[covered..start].iter().rev().take_while(in_word).count();
            // The `n` of `\n` and the `20` of `%20` belong to their escapes.
            if start > 0 {
                start = place.start.min(start - 1 + escape_length(&text[start - 1..]));
            }
        }
        let end = place.end.max(covered);
        words.push(start..end + text[end..].iter().take_while(in_word).count());
    }
    merged(words)
}

/// The length of the escape that `text` starts with, or 1 if it starts with none.
fn escape_length(text: &[u8]) -> usize {
    match text {
        [b'\\', b'u', ..] => 6,
        [b'\\', ..] => 2,
        [b'%', ..] => 3,
        _ => 1,
    }
}

/// `places` are sorted. A place that reaches past the text's end is marked as far as the text goes.
pub(crate) fn in_text(text: &str, places: &[Range<usize>]) -> String {
    let mut clean = String::with_capacity(text.len());
    let mut copied = 0;
    for place in places.iter().take_while(|place| place.start < text.len()) {
        clean.push_str(&text[copied..text.floor_char_boundary(place.start).max(copied)]);
        clean.push_str(REDACTION_MARK);
        copied = text.ceil_char_boundary(place.end);
    }
    clean + &text[copied..]
}

/// The part `shown` of `bytes`, with the sorted `places` blanked as far as they reach into it.
pub(crate) fn in_bytes(bytes: &[u8], places: &[Range<usize>], shown: Range<usize>, fill: Fill) -> Vec<u8> {
    let mut clean = Vec::with_capacity(shown.len());
    let mut copied = shown.start;
    for place in places.iter().filter(|place| place.end > shown.start && place.start < shown.end) {
        clean.extend_from_slice(&bytes[copied..place.start.max(copied)]);
        // Half of `\"` would end a JSON string.
        let splits_an_escape =
            bytes[place.start..place.end].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        let end = (place.end + usize::from(splits_an_escape)).min(shown.end);
        let length = end.saturating_sub(place.start.max(copied));
        if fill == Fill::Mark || length >= REDACTION_MARK.len() {
            clean.extend_from_slice(REDACTION_MARK.as_bytes());
        }
        if fill == Fill::SameLength {
            clean.resize(end - shown.start, b'*');
        }
        copied = end;
    }
    clean.extend_from_slice(&bytes[copied..shown.end]);
    clean
}

/// JSON stays JSON: brackets, commas and quotes are kept, and a number that is touched becomes the mark as a string.
pub(crate) fn in_json(json: &Json, mut places: &[Range<usize>]) -> Json {
    let text = json.text();
    let mut clean = String::with_capacity(text.len());
    let mut start = 0;
    while start < text.len() && !places.is_empty() {
        let end = token_end(text, start);
        let touching = &places[..places.partition_point(|place| place.start < end)];
        let token = &text[start..end];
        if touching.is_empty() || is_punctuation(token.as_bytes()[0]) {
            clean.push_str(token);
        } else if token.starts_with('"') {
            push_string(&mut clean, text, start + 1..end - 1, touching);
        } else {
            clean.push_str(Json::of(REDACTION_MARK).text());
        }
        places = &places[places.partition_point(|place| place.end <= end)..];
        start = end;
    }
    Json::from_edited(clean + &text[start..])
}

fn is_punctuation(byte: u8) -> bool {
    matches!(byte, b'{' | b'}' | b'[' | b']' | b',' | b':')
}

fn token_end(text: &str, start: usize) -> usize {
    match text.as_bytes()[start] {
        b'"' => string_end(text, start),
        byte if is_punctuation(byte) => start + 1,
        _ => start + text[start..].bytes().take_while(|byte| !is_punctuation(*byte)).count(),
    }
}

/// Writes the string whose contents are `text[contents]`. An escape is kept whole or blanked whole.
fn push_string(clean: &mut String, text: &str, contents: Range<usize>, mut places: &[Range<usize>]) {
    clean.push('"');
    let mut is_in_mark = false;
    let mut start = contents.start;
    while start < contents.end {
        let end = character_end(text, start);
        while places.first().is_some_and(|place| place.end <= start) {
            places = &places[1..];
        }
        let is_blanked = places.first().is_some_and(|place| place.start < end);
        if !is_blanked {
            clean.push_str(&text[start..end]);
        } else if !is_in_mark {
            clean.push_str(REDACTION_MARK);
        }
        is_in_mark = is_blanked;
        start = end;
    }
    clean.push('"');
}

fn character_end(text: &str, start: usize) -> usize {
    match &text.as_bytes()[start..] {
        // The first half of a surrogate pair.
        [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => start + 12,
        escape @ [b'\\', ..] => start + escape_length(escape),
        _ => text.ceil_char_boundary(start + 1),
    }
}
