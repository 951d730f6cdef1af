//! The stored secrets that a call does not use. A reply can hold one all the same, as a server's `.env` file does.
//!
//! There may be hundreds, so one pass finds them all, by the last bytes of each pattern. They are looked for in every
//! reply, so only pieces that cannot be part of ordinary text count.

use std::collections::HashMap;
use std::ops::Range;

use detect::{could_only_be_a_key, is_token};
use secrecy::{ExposeSecret, SecretString};

use crate::embedded::{Part, parts_of};
use crate::pattern::{self, Pattern, add_patterns};
use crate::pieces::{Piece, distinctive_lines, long_pieces};

const ENDING_BYTES: usize = 8;
const HASH_BITS: u32 = 18;
/// All of OpenSSH's private keys start with this line.
const OPENSSH_HEADER: &str = "b3BlbnNzaC1rZXktdjE";

pub struct OtherSecrets {
    /// The patterns, by the hash of their last bytes.
    patterns: HashMap<u32, Vec<Pattern>>,
    /// A bit for each of those hashes, which rules out most places with no look-up.
    hashes: Vec<u64>,
    longest_piece: usize,
    shortest_in_ascii: Option<usize>,
}

impl OtherSecrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let mut found = Pieces::default();
        for part in values.into_iter().flat_map(|value| parts_of(value.expose_secret().trim())) {
            found.add(&part);
        }
        let mut patterns: HashMap<u32, Vec<Pattern>> = HashMap::new();
        let mut hashes = vec![0; (1 << HASH_BITS) / 64];
        let mut shortest_in_ascii = Some(usize::MAX);
        for pattern in pattern::distinct(found.patterns) {
            let Some(hash) = pattern.bytes.last_chunk().map(hash_of) else { continue };
            hashes[hash as usize / 64] |= 1 << (hash % 64);
            // `None` sorts before any `Some`, so one pattern that is not ASCII decides.
            shortest_in_ascii = shortest_in_ascii.min(pattern.bytes.is_ascii().then_some(pattern.bytes.len()));
            patterns.entry(hash).or_default().push(pattern);
        }
        Self { patterns, hashes, longest_piece: found.longest, shortest_in_ascii }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    pub(crate) fn longest_piece(&self) -> usize {
        self.longest_piece
    }

    /// The fewest bytes of ASCII in a row that can hold a secret. `None` if a secret may be spelled with other bytes.
    pub(crate) fn shortest_in_ascii(&self) -> Option<usize> {
        self.shortest_in_ascii
    }

    pub(crate) fn places_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        self.each_candidate(text, |pattern, end| {
            if text[..end].ends_with(&pattern.bytes) {
                places.push(pattern.place_at(text, end - pattern.bytes.len()));
            }
        });
        places
    }

    /// Where a piece may end. Nothing is blanked for an ending alone.
    pub(crate) fn ends_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut ends = Vec::new();
        self.each_candidate(text, |pattern, end| {
            if text[..end].ends_with(pattern.end()) {
                ends.push(end - pattern.end().len()..end);
            }
        });
        ends
    }

    /// Visits each pattern that may end in `text`, with the offset of that end.
    fn each_candidate(&self, text: &[u8], mut visit: impl FnMut(&Pattern, usize)) {
        for (start, ending) in text.array_windows().enumerate() {
            let hash = hash_of(ending);
            if self.hashes[hash as usize / 64] & 1 << (hash % 64) != 0 {
                self.patterns[&hash].iter().for_each(|pattern| visit(pattern, start + ENDING_BYTES));
            }
        }
    }
}

/// Fibonacci hashing. It only spreads patterns over a table, and protects nothing.
fn hash_of(ending: &[u8; ENDING_BYTES]) -> u32 {
    (u64::from_le_bytes(*ending).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HASH_BITS)) as u32
}

#[derive(Default)]
struct Pieces {
    patterns: Vec<Pattern>,
    longest: usize,
}

impl Pieces {
    fn add(&mut self, part: &Part) {
        let text = part.text.as_str();
        if text.contains("-----BEGIN") {
            self.add_private_lines(text);
        } else if part.holds_others {
            // JSON can be long, and has nothing secret beside what is embedded. A password can have a `;` in it.
            if !text.contains(['\n', '"']) {
                self.longest = self.longest.max(text.len());
                add_patterns(&mut self.patterns, Piece::whole(text));
            }
        } else if !text.contains('\n') && could_only_be_a_key(text) {
            self.longest = self.longest.max(text.len());
            long_pieces(text).into_iter().for_each(|piece| add_patterns(&mut self.patterns, piece));
        }
    }

    /// Certificates and public keys are no secrets, and turn up in downloads that must stay whole.
    fn add_private_lines(&mut self, pem: &str) {
        let is_private = |block: &&str| block.lines().next().is_some_and(|label| label.contains("PRIVATE KEY"));
        for line in pem.split("-----BEGIN").filter(is_private).flat_map(distinctive_lines) {
            if is_token(line) && !line.starts_with(OPENSSH_HEADER) {
                self.longest = self.longest.max(line.len());
                add_patterns(&mut self.patterns, Piece::whole(line));
            }
        }
    }
}
