//! Reading a reply's body under a cap, with its content encoding undone.

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use protocol::limits::RESPONSE_BYTES;
use redact::Redactor;

use super::gunzip::Gunzip;
use crate::reply_memory::Share;
use crate::traffic::Traffic;

const ENDED_EARLY: &str = "the body ended early";
/// Stops gzip that goes on and yields nothing. No real reply gets near this limit, so the limit answers no guess.
const MOST_RECEIVED_BYTES: usize = 2 * RESPONSE_BYTES;

/// A body as it arrives, decoded.
pub(super) struct Decoded<'a> {
    body: Incoming,
    headers: &'a HeaderMap,
    /// Made at the first byte, since an empty body may carry any label.
    gzip: Option<Box<Gunzip>>,
    keeps_encoding: bool,
    /// How many bytes have come over the wire, before decoding.
    received: usize,
    traffic: Option<&'a Traffic>,
}

/// How reading a body into memory ended.
#[derive(PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    /// The body is over the limit, and only its start was read.
    Start,
}

/// `None` if the decoded body is over `limit`.
pub(super) async fn read(
    body: Incoming,
    headers: &HeaderMap,
    limit: usize,
    share: &mut Share<'_>,
    on_progress: &(dyn Fn() + Sync),
) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let extent = Decoded::new(body, headers).read_into(&mut bytes, limit, share, on_progress).await?;
    Ok((extent == Extent::Whole).then_some(bytes))
}

impl<'a> Decoded<'a> {
    pub fn new(body: Incoming, headers: &'a HeaderMap) -> Self {
        Self { body, headers, gzip: None, keeps_encoding: false, received: 0, traffic: None }
    }

    pub fn counted_in(self, traffic: &'a Traffic) -> Self {
        Self { traffic: Some(traffic), ..self }
    }

    /// Leaves the content encoding in place, since a stored object's bytes are wanted as they are.
    pub fn keeping_its_encoding(self) -> Self {
        Self { keeps_encoding: true, ..self }
    }

    /// The body's length, if the upstream has stated it. Valid only before anything is read.
    pub fn stated_length(&self) -> Option<u64> {
        self.body.size_hint().exact().filter(|_| self.keeps_encoding || !is_encoded(self.headers))
    }

    /// Whether it is known, with no wait, that nothing more comes from the upstream.
    pub fn has_all_arrived(&self) -> bool {
        self.body.is_end_stream()
    }

    /// `None` at the body's end. A piece may be empty.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let piece = self.next_uncounted().await?;
        // Decoded bytes are counted, since a compressed length would answer guesses.
        if let (Some(traffic), Some(piece)) = (self.traffic, &piece) {
            traffic.add_received(piece.len());
        }
        Ok(piece)
    }

    async fn next_uncounted(&mut self) -> Result<Option<Bytes>> {
        if let Some(gzip) = &mut self.gzip
            && let Some(piece) = gzip.next_piece()?
        {
            return Ok(Some(piece));
        }
        // A program that has its last byte may hang up at once, and its call must be on record as done by then.
        let frame = if self.body.is_end_stream() { None } else { self.body.frame().await };
        let Some(frame) = frame else {
            return self.gzip.take().map(|gzip| gzip.finish()).transpose();
        };
        let data = frame.context(ENDED_EARLY)?.into_data().unwrap_or_default();
        self.received += data.len();
        if data.is_empty() || self.keeps_encoding || !is_gzip(self.headers)? {
            return Ok(Some(data));
        }
        self.gzip.get_or_insert_with(|| Box::new(Gunzip::new())).push(data);
        Ok(Some(Bytes::new()))
    }

    /// If the future is dropped halfway, `bytes` has all that came.
    pub async fn read_into(
        &mut self,
        bytes: &mut Vec<u8>,
        limit: usize,
        share: &mut Share<'_>,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Extent> {
        while let Some(piece) = self.next().await? {
            on_progress();
            bytes.extend_from_slice(&piece);
            if bytes.len() > limit || self.received > MOST_RECEIVED_BYTES {
                return Ok(Extent::Start);
            }
            share.grow_to(bytes.len()).await?;
        }
        Ok(Extent::Whole)
    }
}

pub(super) fn is_gzip(headers: &HeaderMap) -> Result<bool> {
    match text_of(headers, CONTENT_ENCODING).as_str() {
        "" | "identity" => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        _ => bail!("the body has a content encoding other than gzip, so it cannot be redacted"),
    }
}

pub(super) fn is_encoded(headers: &HeaderMap) -> bool {
    !matches!(text_of(headers, CONTENT_ENCODING).as_str(), "" | "identity")
}

/// Whether a header of an encoded reply may tell of its encoded bytes. Those are fewer where an agent's guess repeats a
/// secret, and many servers write the length into the ETag. `name` is in lower case.
pub(super) fn describes_encoded_bytes(name: &str) -> bool {
    const PARTS: [&str; 11] = [
        "bytes",
        "checksum",
        "compress",
        "content-encoding",
        "digest",
        "etag",
        "hash",
        "length",
        "md5",
        "range",
        "size",
    ];
    PARTS.iter().any(|part| name.contains(part))
}

/// All of a header's values, in lower case.
pub(super) fn text_of(headers: &HeaderMap, name: http::HeaderName) -> String {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(", ").to_ascii_lowercase()
}

/// The encoding that a content type names.
pub(super) fn charset_in(content_type: &str) -> &str {
    let charset = content_type.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    charset.unwrap_or_default().trim_matches('"')
}

/// Fails unless a body can be redacted as bytes, where a key is found only if it is spelled as in UTF-8.
pub(super) fn check_searchable(headers: &HeaderMap, redactor: &Redactor) -> Result<()> {
    let content_type = text_of(headers, CONTENT_TYPE);
    let charset = charset_in(&content_type);
    let spells_keys_alike = match Encoding::for_label(charset.as_bytes()) {
        Some(encoding) => encoding == UTF_8 || (encoding.is_ascii_compatible() && redactor.is_all_ascii()),
        None => !charset.starts_with("utf-32"),
    };
    ensure!(spells_keys_alike, "the body is withheld: a key could not be found in its charset. Ask for UTF-8");
    ensure!(
        matches!(text_of(headers, TRANSFER_ENCODING).as_str(), "" | "chunked"),
        "the body has a transfer encoding other than chunked, so it cannot be redacted"
    );
    Ok(())
}
