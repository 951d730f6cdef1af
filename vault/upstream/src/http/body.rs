//! Reading a reply's body under a cap, with its content encoding undone.

use std::io::Write;

use anyhow::{Context, Result, bail};
use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use protocol::limits::RESPONSE_BYTES;

use crate::reply_memory::Share;

pub(super) const ENDED_EARLY: &str = "the body ended early";
const DAMAGED: &str = "the body's gzip is damaged or ended early";

pub(super) enum Decoder {
    Plain(Vec<u8>),
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

/// `None` if the decoded body is over `limit`.
pub(super) async fn read(
    mut body: Incoming,
    headers: &HeaderMap,
    limit: usize,
    share: &mut Share<'_>,
    on_progress: &(dyn Fn() + Sync),
) -> Result<Option<Vec<u8>>> {
    // Made at the first byte, since an empty body may carry any label.
    let mut decoder = None;
    let mut received = 0;
    while let Some(frame) = body.frame().await {
        let mut data = frame.context(ENDED_EARLY)?.into_data().unwrap_or_default();
        received += data.len();
        on_progress();
        while !data.is_empty() {
            let decoder = match &mut decoder {
                Some(decoder) => decoder,
                None => decoder.insert(Decoder::for_reply(headers)?),
            };
            let used = decoder.take_some(&data)?;
            if decoder.decoded_bytes() > limit || received > RESPONSE_BYTES {
                return Ok(None);
            }
            data = data.slice(used..);
            share.grow_to(decoder.decoded_bytes()).await?;
        }
    }
    let decoded = decoder.map_or(Ok(Vec::new()), Decoder::finish)?;
    Ok((decoded.len() <= limit).then_some(decoded))
}

impl Decoder {
    pub fn for_reply(headers: &HeaderMap) -> Result<Self> {
        match text_of(headers, CONTENT_ENCODING).as_str() {
            "" | "identity" => Ok(Self::Plain(Vec::new())),
            "gzip" | "x-gzip" => Ok(Self::Gzip(Box::new(MultiGzDecoder::new(Vec::new())))),
            _ => bail!(
                "the body has a content encoding other than the gzip that was asked for, so it cannot be redacted"
            ),
        }
    }

    /// Returns how many bytes it took. Of gzip that is one small buffer's worth, so a bomb is stopped as it unfolds.
    pub fn take_some(&mut self, data: &[u8]) -> Result<usize> {
        match self {
            Self::Plain(bytes) => Ok(bytes.write(data)?),
            Self::Gzip(gzip) => gzip.write(data).ok().filter(|used| *used > 0).context(DAMAGED),
        }
    }

    /// Takes out what has been decoded so far.
    pub fn drain(&mut self) -> Result<Vec<u8>> {
        match self {
            Self::Plain(bytes) => Ok(std::mem::take(bytes)),
            Self::Gzip(gzip) => {
                gzip.flush().context(DAMAGED)?;
                Ok(std::mem::take(gzip.get_mut()))
            }
        }
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::Plain(bytes) => Ok(bytes),
            Self::Gzip(gzip) => gzip.finish().context(DAMAGED),
        }
    }

    fn decoded_bytes(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Gzip(gzip) => gzip.get_ref().len(),
        }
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
