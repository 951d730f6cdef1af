//! A reply's body as it streams to a program or into a file, redacted.

use anyhow::{Result, ensure};
use http::response::Parts;
use hyper::body::Incoming;
use redact::{Fill, RedactedBytes, StreamRedactor};

use super::body::{Decoded, is_gzip};
use super::stored_object::{GzipSearch, passes_as_stored};
use crate::call::Call;

pub(super) struct RedactedBody<'a> {
    body: Decoded<'a>,
    /// Searches a stored object in gzip, which is not decoded on its way.
    inside_gzip: Option<GzipSearch>,
    redactor: StreamRedactor,
    most_bytes: Option<usize>,
    bytes: usize,
    has_ended: bool,
}

impl<'a> RedactedBody<'a> {
    /// Fails at once for an encoding that cannot be undone. `most_bytes` is the preset's `max_response_bytes`, where that counts.
    pub fn new(
        call: &Call<'a>,
        head: &'a Parts,
        body: Incoming,
        fill: Fill,
        most_bytes: Option<usize>,
    ) -> Result<Self> {
        let mut body = Decoded::new(body, &head.headers).counted_in(call.traffic);
        let mut inside_gzip = None;
        if passes_as_stored(call, head) {
            body = body.keeping_its_encoding();
            // The object is searched as gzip whatever its label says, since a request can choose the label. Bytes that prove not to be gzip pass at once.
            inside_gzip = Some(GzipSearch::new(call.secrets.redactor()));
        } else {
            is_gzip(&head.headers)?;
        }
        let redactor = StreamRedactor::new(call.secrets.redactor(), fill);
        Ok(Self { body, inside_gzip, redactor, most_bytes, bytes: 0, has_ended: false })
    }

    /// The length before redaction, if the upstream has stated it. Valid only before anything is read.
    pub fn stated_length(&self) -> Option<u64> {
        self.body.stated_length()
    }

    /// Whether the piece that [`Self::next`] has just given may be the last that is not empty.
    pub fn may_be_complete(&self) -> bool {
        self.has_ended || self.body.has_all_arrived()
    }

    /// Whether anything was redacted.
    pub fn has_found(&self) -> bool {
        self.redactor.has_found()
    }

    /// `None` at the body's end. A piece may be empty.
    pub async fn next(&mut self) -> Result<Option<RedactedBytes>> {
        if self.has_ended {
            return Ok(None);
        }
        let piece = self.body.next().await?;
        self.has_ended = piece.is_none();
        match (&mut self.inside_gzip, piece) {
            (Some(search), Some(frame)) => self.redactor.push(&search.push(frame).await?),
            (Some(search), None) => self.redactor.push(&search.finish()?),
            (None, Some(piece)) => self.redactor.push(&piece),
            (None, None) => {}
        }
        let clean = if self.has_ended { self.redactor.finish() } else { self.redactor.release() };
        self.bytes += clean.size();
        if let Some(most) = self.most_bytes {
            ensure!(self.bytes <= most, "the body is larger than the preset's `max_response_bytes` ({most})");
        }
        Ok(Some(clean))
    }
}
