//! One part of a redacted body that is too long for a result, and the notice that leads to the next.
//!
//! An offset always counts bytes of the redacted text, so that following `next_offset` from the start skips nothing.

use protocol::json::Json;
use protocol::limits::RESULT_BYTES;
use protocol::result_limits::Selection;

use crate::cut::fitting_prefix;
use crate::fit::{NOTICE_BYTES, Shown};
use crate::redacted::Redacted;

/// What is known of a body besides its text, and what the agent wants of it.
#[derive(Clone, Default)]
pub struct BodyFacts {
    pub is_labelled_json: bool,
    /// How much of the result its other fields take.
    pub reserved_bytes: usize,
    pub offset: Option<i64>,
    pub fields: Option<Selection>,
    /// The request may change something, so it is not sent again for the rest.
    pub is_write: bool,
    /// The body is not the one that `offset` was meant for, so it is shown whole if it is short.
    pub is_error: bool,
    /// The body is the start of a live stream, so another call would not give the same again.
    pub is_unfinished: bool,
}

pub struct Part {
    pub body: Redacted,
    pub notices: Vec<String>,
    /// Where the rest starts, if there is any.
    pub next_offset: Option<u64>,
}

impl From<Shown> for Part {
    fn from(shown: Shown) -> Self {
        Self { body: shown.body, notices: Vec::from_iter(shown.notice), next_offset: None }
    }
}

impl BodyFacts {
    /// How large the body may be, as JSON.
    pub(crate) fn room(&self) -> usize {
        RESULT_BYTES.saturating_sub(self.reserved_bytes + NOTICE_BYTES).max(NOTICE_BYTES)
    }

    /// Where the wanted part starts, in a text of `total` bytes.
    pub(crate) fn start_in(&self, total: u64) -> u64 {
        match self.offset.unwrap_or(0) {
            _ if self.is_error && total <= self.room() as u64 / 2 => 0,
            back @ ..0 => total.saturating_sub(back.unsigned_abs()),
            ahead => total.min(ahead.unsigned_abs()),
        }
    }
}

impl Part {
    pub fn with_notice(mut self, notice: &str) -> Self {
        self.notices.push(notice.to_owned());
        self
    }

    /// `extent` says how much of how much `body` is.
    pub(crate) fn new(body: Json, extent: &str, next_offset: Option<u64>, facts: &BodyFacts) -> Self {
        let Some(next) = next_offset else {
            return Self {
                body: Redacted(body),
                notices: vec![format!("This is the last part ({extent}).")],
                next_offset,
            };
        };
        let how_to_continue = if facts.is_write {
            format!("For the rest, make the same call with `offset` {next} within a minute. It is not sent again.")
        } else {
            format!("For the rest, make the same call with `offset` {next}. Go to no next page before the last part.")
        };
        let notice = format!("Incomplete: cut to fit 64 KiB ({extent}). {how_to_continue}");
        Self { body: Redacted(body), notices: vec![notice], next_offset }
    }
}

/// `text` is all of a body, and has been redacted.
pub(crate) fn of_text(text: &str, facts: &BodyFacts) -> Part {
    let total = text.len() as u64;
    let start = text.ceil_char_boundary(facts.start_in(total) as usize);
    of_stretch(&text[start..], start as u64, total, facts)
}

/// As much of `stretch` as fits. `stretch` lies at `start` in a redacted text of `total` bytes.
pub(crate) fn of_stretch(stretch: &str, start: u64, total: u64, facts: &BodyFacts) -> Part {
    let shown = fitting_prefix(stretch, facts.room());
    let end = start + shown.len() as u64;
    if start == 0 && end == total {
        return Shown::whole(Redacted(Json::of(shown))).into();
    }
    if facts.is_unfinished && end < total {
        let lines = &shown[..shown.rfind('\n').map_or(shown.len(), |at| at + 1)];
        let notice = format!(
            "Incomplete: cut to fit 64 KiB ({} of the {total} bytes that came). The rest is dropped, since another call \
             gets other events. A negative `offset` gives the newest.",
            lines.len()
        );
        return Part::from(Shown::whole(Redacted(Json::of(lines)))).with_notice(&notice);
    }
    let extent = format!("it has {start} to {end} of {total} bytes");
    let part = Part::new(Json::of(shown), &extent, (end < total).then_some(end), facts);
    if facts.offset.is_none() && !facts.is_write {
        return part.with_notice("A negative `offset` counts from the end.");
    }
    part
}
