//! One piece of a secret in each of the encodings in which it is looked for.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::json::Json;
use zeroize::Zeroizing;

use crate::layers;
use crate::pieces::Piece;

/// Shorter encoded forms would be found in unrelated data.
const SHORTEST_ENCODED: usize = 7;
/// A shorter piece would be too easy to guess without its letter case.
const SHORTEST_IN_ONE_CASE: usize = 20;
/// All but the unreserved characters of RFC 3986.
const RESERVED_IN_A_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(crate) struct Pattern {
    pub bytes: Zeroizing<Vec<u8>>,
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
/// A server may fold the case of a name that it repeats.
const CASE_SPELLINGS: [Spelling; 2] = [str::to_ascii_lowercase, str::to_ascii_uppercase];
const HEX_SPELLINGS: [Spelling; 2] = [|text| hex::encode(text), |text| hex::encode_upper(text)];
/// A cursor or a `state` value is often base64 of JSON or of a query.
const SPELLINGS_INSIDE_BASE64: [Spelling; 4] = [
    str::to_owned,
    json_escaped,
    |text| json_escaped(text).replace('/', "\\/"),
    |text| utf8_percent_encode(text, RESERVED_IN_A_URL).to_string(),
];

impl Pattern {
    /// The part that is still spelled right where a broken escape has swallowed the start.
    pub fn end(&self) -> &[u8] {
        &self.bytes[layers::swallowable_bytes(&self.bytes).min(self.bytes.len() / 2)..]
    }

    /// What is blanked where the pattern stands in `text` at `start`.
    pub fn place_at(&self, text: &[u8], start: usize) -> Range<usize> {
        let end = start + self.bytes.len();
        let before = text[..start].iter().rev().take(self.reach_before).take_while(could_be_key).count();
        let after = text[end..].iter().take(self.reach_after).take_while(could_be_key).count();
        let padding = text[end + after..].iter().take(2).take_while(|byte| **byte == b'=').count();
        start - before..end + after + if self.may_be_padded { padding } else { 0 }
    }
}

/// Drops repeated and empty patterns.
pub(crate) fn distinct(mut patterns: Vec<Pattern>) -> Vec<Pattern> {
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
    patterns
}

pub(crate) fn add_patterns(patterns: &mut Vec<Pattern>, piece: Piece<'_>) {
    let spelled = |spell: Spelling| Pattern {
        bytes: Zeroizing::new(spell(piece.text).into_bytes()),
        reach_before: Zeroizing::new(spell(piece.before)).len(),
        reach_after: Zeroizing::new(spell(piece.after)).len(),
        may_be_padded: false,
    };
    patterns.extend(PLAIN_SPELLINGS.map(spelled));
    if piece.text.len() >= SHORTEST_IN_ONE_CASE {
        patterns.extend(CASE_SPELLINGS.map(spelled));
    }
    let mut encoded = Vec::from(HEX_SPELLINGS.map(spelled));
    for inner in SPELLINGS_INSIDE_BASE64.map(spelled) {
        encoded.extend(in_base64(&inner));
    }
    patterns.extend(encoded.into_iter().filter(|pattern| pattern.bytes.len() >= SHORTEST_ENCODED));
}

/// Inside a larger blob a value starts at one of three offsets. For each, these are the characters that it alone
/// decides. The reach takes in the characters that the value shares with its neighbours.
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
