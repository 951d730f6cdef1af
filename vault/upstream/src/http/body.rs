//! Reading a reply's body under a cap, with its content encoding undone.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, TRANSFER_ENCODING};
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use protocol::limits::RESPONSE_BYTES;
use redact::Redactor;

use crate::reply_memory::Share;
use crate::traffic::Traffic;

const ENDED_EARLY: &str = "the body ended early";
const DAMAGED: &str = "the body's gzip is damaged or ended early";

/// A body as it arrives, decoded.
pub(super) struct Decoded<'a> {
    body: Incoming,
    headers: &'a HeaderMap,
    /// Made at the first byte, since an empty body may carry any label.
    gzip: Option<Box<MultiGzDecoder<Vec<u8>>>>,
    undecoded: Bytes,
    /// As it came over the wire.
    received: usize,
    traffic: Option<&'a Traffic>,
}

/// How reading a body into memory ended.
#[derive(PartialEq, Eq)]
pub(super) enum Held {
    Whole,
    /// It is over the limit, and only its start was read.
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
    let held = Decoded::new(body, headers).read_into(&mut bytes, limit, share, on_progress).await?;
    Ok((held == Held::Whole).then_some(bytes))
}

impl<'a> Decoded<'a> {
    pub fn new(body: Incoming, headers: &'a HeaderMap) -> Self {
        Self { body, headers, gzip: None, undecoded: Bytes::new(), received: 0, traffic: None }
    }

    pub fn counted_in(self, traffic: &'a Traffic) -> Self {
        Self { traffic: Some(traffic), ..self }
    }

    /// The decoded length, if the upstream has stated it. Only before anything is read.
    pub fn stated_length(&self) -> Option<u64> {
        self.body.size_hint().exact().filter(|_| !self.headers.contains_key(CONTENT_ENCODING))
    }

    /// `None` at the body's end. Of gzip a piece is one small buffer's worth, so a bomb is stopped as it unfolds.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        if self.undecoded.is_empty() {
            // A program that has its last byte may hang up at once, and its call must be on record as done by then.
            let frame = if self.body.is_end_stream() { None } else { self.body.frame().await };
            let Some(frame) = frame else {
                return self.gzip.take().map(|gzip| gzip.finish().map(Bytes::from).context(DAMAGED)).transpose();
            };
            self.undecoded = frame.context(ENDED_EARLY)?.into_data().unwrap_or_default();
            self.received += self.undecoded.len();
            if let Some(traffic) = self.traffic {
                traffic.add_received(self.undecoded.len());
            }
        }
        if self.undecoded.is_empty() || !is_gzip(self.headers)? {
            return Ok(Some(std::mem::take(&mut self.undecoded)));
        }
        let gzip = self.gzip.get_or_insert_with(|| Box::new(MultiGzDecoder::new(Vec::new())));
        let used = gzip.write(&self.undecoded).ok().filter(|used| *used > 0).context(DAMAGED)?;
        self.undecoded = self.undecoded.slice(used..);
        gzip.flush().context(DAMAGED)?;
        Ok(Some(std::mem::take(gzip.get_mut()).into()))
    }

    /// If it is dropped halfway, `bytes` has all that came.
    pub async fn read_into(
        &mut self,
        bytes: &mut Vec<u8>,
        limit: usize,
        share: &mut Share<'_>,
        on_progress: &(dyn Fn() + Sync),
    ) -> Result<Held> {
        while let Some(piece) = self.next().await? {
            on_progress();
            bytes.extend_from_slice(&piece);
            if bytes.len() > limit || self.received > RESPONSE_BYTES {
                return Ok(Held::Start);
            }
            share.grow_to(bytes.len()).await?;
        }
        Ok(Held::Whole)
    }
}

pub(super) fn is_gzip(headers: &HeaderMap) -> Result<bool> {
    match text_of(headers, CONTENT_ENCODING).as_str() {
        "" | "identity" => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        _ => bail!("the body has a content encoding other than the gzip that was asked for, so it cannot be redacted"),
    }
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

/// For a body that is redacted as bytes, in which a key is found only where it is spelled as in UTF-8.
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
