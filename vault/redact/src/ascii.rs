//! Finding the stretches of ASCII in binary data.

use std::ops::Range;

const WORD: usize = 8;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

/// Every run of ASCII that has at least `shortest` bytes.
pub(crate) fn ascii_stretches(bytes: &[u8], shortest: usize) -> Vec<Range<usize>> {
    let mut stretches = Vec::new();
    let mut searched = 0;
    while let Some(offset) = next_candidate(&bytes[searched..], shortest) {
        let inside = searched + offset;
        let start = inside - bytes[searched..inside].iter().rev().take_while(|byte| byte.is_ascii()).count();
        searched = inside + ascii_length(&bytes[inside..]);
        if searched - start >= shortest {
            stretches.push(start..searched);
        }
    }
    stretches
}

/// A place in the next run that may be long enough. A run of two words less one byte covers a whole word.
fn next_candidate(bytes: &[u8], shortest: usize) -> Option<usize> {
    if shortest < 2 * WORD - 1 {
        return bytes.iter().position(u8::is_ascii);
    }
    bytes.as_chunks().0.iter().position(is_ascii_word).map(|index| index * WORD)
}

fn ascii_length(bytes: &[u8]) -> usize {
    let in_words = WORD * bytes.as_chunks().0.iter().take_while(|word| is_ascii_word(word)).count();
    in_words + bytes[in_words..].iter().take_while(|byte| byte.is_ascii()).count()
}

fn is_ascii_word(word: &[u8; WORD]) -> bool {
    u64::from_ne_bytes(*word) & HIGH_BITS == 0
}
