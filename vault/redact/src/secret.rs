//! A secret, and the fixed pieces by which it is found in a reply.
//!
//! An agent can often make an upstream repeat text of its choice. If a near miss were treated otherwise than a far
//! one, it could read the secret a character at a time. So only a few pieces count, each too long to guess.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use protocol::json::Json;
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

/// Three quarters of a secret are a piece only if they have this many characters.
const SHORTEST_PART: usize = 20;
const SHORTEST_LINE: usize = 8;
/// Shorter encoded forms would be found in unrelated data.
const SHORTEST_ENCODED: usize = 7;

pub struct Secret {
    value: SecretString,
    patterns: Vec<Pattern>,
}

/// A part of a secret, with what stands before and after it there.
#[derive(Clone, Copy)]
struct Piece<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

/// One piece in one encoding.
struct Pattern {
    bytes: Zeroizing<Vec<u8>>,
    /// How far the rest of the secret would reach on each side. That much is blanked too, whatever it holds.
    reach_before: usize,
    reach_after: usize,
    may_be_padded: bool,
}

type Spelling = fn(&str) -> String;

/// Escapes are not here: the search undoes them in the reply.
const PLAIN_SPELLINGS: [Spelling; 6] = [
    str::to_owned,
    // In a form or query.
    |text| text.replace(' ', "+"),
    // From a server that read a header as Latin-1.
    |text| text.bytes().map(char::from).collect(),
    // In CSV, SQL and a shell's quotes.
    |text| text.replace('"', "\"\""),
    |text| text.replace('\'', "''"),
    |text| text.replace('\'', "'\\''"),
];
const HEX_SPELLINGS: [Spelling; 2] = [|text| hex::encode(text), |text| hex::encode_upper(text)];
/// A cursor or a `state` value is often base64 of JSON or of a query.
const SPELLINGS_INSIDE_BASE64: [Spelling; 4] = [
    str::to_owned,
    json_escaped,
    |text| json_escaped(text).replace('/', "\\/"),
    |text| policy::url_encoded(text).to_string(),
];

impl Secret {
    pub fn new(value: SecretString) -> Self {
        let text = without_padding(value.expose_secret());
        let mut patterns = Vec::new();
        for piece in long_pieces(text) {
            add_patterns(&mut patterns, piece);
        }
        for line in telling_lines(text) {
            add_patterns(&mut patterns, Piece::whole(line));
        }
        // A reply that is JSON loses its white space before it is searched.
        if let Some(compact) = Json::parse(text).map(|json| Zeroizing::new(json.into_text())) {
            add_patterns(&mut patterns, Piece::whole(&compact));
        }
        Self::with_patterns(value, patterns)
    }

    /// For a value that is mostly public, such as a user's name with a short password: a part of it could be guessed.
    pub fn found_only_whole(value: SecretString) -> Self {
        let mut patterns = Vec::new();
        add_patterns(&mut patterns, Piece::whole(without_padding(value.expose_secret())));
        Self::with_patterns(value, patterns)
    }

    fn with_patterns(value: SecretString, mut patterns: Vec<Pattern>) -> Self {
        patterns.retain(|pattern| !pattern.bytes.is_empty());
        patterns.sort_unstable_by(|left, right| left.bytes.cmp(&right.bytes));
        patterns.dedup_by(|next, earlier| {
            let is_same = next.bytes == earlier.bytes;
            if is_same {
                earlier.reach_before = earlier.reach_before.max(next.reach_before);
                earlier.reach_after = earlier.reach_after.max(next.reach_after);
            }
            is_same
        });
        Self { value, patterns }
    }

    pub fn expose(&self) -> &str {
        self.value.expose_secret()
    }

    /// The fewest bytes of ASCII in a row that can hold it. `None` if it may be spelled with other bytes.
    pub(crate) fn shortest_in_ascii(&self) -> Option<usize> {
        let shortest = self.patterns.iter().map(|pattern| pattern.bytes.len()).min().unwrap_or(usize::MAX);
        self.expose().is_ascii().then_some(shortest)
    }

    /// For text that has lost its letter case, as a header's name has.
    pub(crate) fn is_in_any_case_in(&self, text: &[u8]) -> bool {
        let is_found =
            |pattern: &Pattern| text.windows(pattern.bytes.len()).any(|part| part.eq_ignore_ascii_case(&pattern.bytes));
        self.patterns.iter().any(is_found)
    }

    pub(crate) fn places_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for pattern in self.patterns.iter().filter(|pattern| pattern.bytes.len() <= text.len()) {
            for start in memchr::memmem::find_iter(text, &*pattern.bytes) {
                let end = start + pattern.bytes.len();
                let before = text[..start].iter().rev().take(pattern.reach_before).take_while(could_be_key).count();
                let after = text[end..].iter().take(pattern.reach_after).take_while(could_be_key).count();
                let padding = text[end + after..].iter().take(2).take_while(|byte| **byte == b'=').count();
                places.push(start - before..end + after + if pattern.may_be_padded { padding } else { 0 });
            }
        }
        places
    }
}

impl<'a> Piece<'a> {
    fn whole(text: &'a str) -> Self {
        Self { before: "", text, after: "" }
    }
}

fn without_padding(value: &str) -> &str {
    if value.trim().is_empty() { value } else { value.trim() }
}

/// The first and the last three quarters, which together also find the whole. A short secret has only its whole.
fn long_pieces(text: &str) -> Vec<Piece<'_>> {
    let starts: Vec<usize> = text.char_indices().map(|(start, _)| start).collect();
    let quarter = starts.len() / 4;
    if starts.len() - quarter < SHORTEST_PART {
        return vec![Piece::whole(text)];
    }
    let (first_part, last_quarter) = text.split_at(starts[starts.len() - quarter]);
    let (first_quarter, last_part) = text.split_at(starts[quarter]);
    vec![
        Piece { before: "", text: first_part, after: last_quarter },
        Piece { before: first_quarter, text: last_part, after: "" },
    ]
}

fn telling_lines(text: &str) -> impl Iterator<Item = &str> {
    let lines = text.lines().map(str::trim).filter(|_| text.contains('\n'));
    lines.filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"))
}

fn add_patterns(patterns: &mut Vec<Pattern>, piece: Piece<'_>) {
    let spelled = |spell: Spelling| Pattern {
        bytes: Zeroizing::new(spell(piece.text).into_bytes()),
        reach_before: Zeroizing::new(spell(piece.before)).len(),
        reach_after: Zeroizing::new(spell(piece.after)).len(),
        may_be_padded: false,
    };
    patterns.extend(PLAIN_SPELLINGS.map(spelled));
    let mut encoded = Vec::from(HEX_SPELLINGS.map(spelled));
    for inner in SPELLINGS_INSIDE_BASE64.map(spelled) {
        encoded.extend(in_base64(&inner));
    }
    patterns.extend(encoded.into_iter().filter(|pattern| pattern.bytes.len() >= SHORTEST_ENCODED));
}

/// Inside a larger blob a value starts at one of three offsets. For each, these are the characters that it alone
/// decides. The reach takes in those that it shares with its neighbours.
fn in_base64(inner: &Pattern) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for offset in 0..3 {
        let shifted = Zeroizing::new([&[0; 2][..offset], &inner.bytes].concat());
        let own = (offset * 4).div_ceil(3)..shifted.len() * 4 / 3;
        for engine in [STANDARD, URL_SAFE] {
            let encoded = Zeroizing::new(engine.encode(&shifted));
            patterns.push(Pattern {
                bytes: Zeroizing::new(encoded.as_bytes().get(own.clone()).unwrap_or_default().to_vec()),
                reach_before: (3 * own.start + 4 * inner.reach_before - 4 * offset).div_ceil(3),
                reach_after: ((shifted.len() + inner.reach_after) * 4).div_ceil(3) - own.end,
                may_be_padded: true,
            });
        }
    }
    patterns
}

fn json_escaped(text: &str) -> String {
    let quoted = Zeroizing::new(Json::of(text).into_text());
    quoted[1..quoted.len() - 1].to_owned()
}

/// A reach ends early where a key is unlikely to go on.
fn could_be_key(byte: &&u8) -> bool {
    !byte.is_ascii_whitespace() && !matches!(byte, b'"' | b'\'' | b'<' | b'>' | b',')
}
