//! One part of a text that is too long to hold. All of it passes through redaction, and only the wanted part is kept.

use std::collections::VecDeque;

use protocol::limits::RESULT_BYTES;

use crate::blank::Fill;
use crate::part::{self, BodyFacts, Part};
use crate::redacted::{REDACTED_NOTICE, RedactedBytes};
use crate::redactor::Redactor;
use crate::stream::StreamRedactor;

/// More than a result holds, so that a character which is cut at its end is never shown.
const KEPT_BYTES: u64 = RESULT_BYTES as u64 + 8;

pub struct LongText {
    /// Marks keep the length here, so an offset does not depend on where the chunks ended.
    redactor: StreamRedactor,
    facts: BodyFacts,
    kept: VecDeque<u8>,
    pushed: u64,
    released: u64,
}

impl LongText {
    pub fn new(redactor: Redactor, facts: BodyFacts) -> Self {
        let redactor = StreamRedactor::new(redactor, Fill::SameLength);
        Self { redactor, facts, kept: VecDeque::new(), pushed: 0, released: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.pushed += bytes.len() as u64;
        if !self.has_its_part() {
            self.redactor.push(bytes);
            let clean = self.redactor.release();
            self.keep(&clean);
        }
    }

    /// Whether the rest matters only for its length.
    pub fn has_its_part(&self) -> bool {
        self.facts.offset >= Some(0) && self.kept.len() as u64 == KEPT_BYTES
    }

    /// May be called once the text has ended as it should, or once it has its part and its length is `stated`.
    pub fn finish(mut self, stated: Option<u64>) -> Part {
        if !self.has_its_part() {
            let clean = self.redactor.finish();
            self.keep(&clean);
        }
        let total = stated.unwrap_or(self.pushed);
        let kept = self.kept.make_contiguous();
        let half_character = kept.iter().take(3).take_while(|byte| matches!(byte, 0x80..=0xbf)).count();
        let start = self.facts.start_in(total) + half_character as u64;
        let part = part::of_stretch(&as_text(&kept[half_character..]), start, total, &self.facts);
        if self.redactor.has_found() { part.with_notice(REDACTED_NOTICE) } else { part }
    }

    fn keep(&mut self, RedactedBytes(clean): &RedactedBytes) {
        match self.facts.offset.unwrap_or(0) {
            back @ ..0 => {
                self.kept.extend(clean);
                self.kept.drain(..self.kept.len().saturating_sub(back.unsigned_abs() as usize));
            }
            ahead => {
                let before = ahead.unsigned_abs().saturating_sub(self.released).min(clean.len() as u64);
                let room = KEPT_BYTES as usize - self.kept.len();
                self.kept.extend(clean[before as usize..].iter().take(room));
            }
        }
        self.released += clean.len() as u64;
    }
}

/// Each byte that is not UTF-8 becomes one `?`, so that offsets hold.
fn as_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}
