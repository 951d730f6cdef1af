//! An HTTP reply on its way to the agent: read under the cap, decoded, redacted, and only then narrowed.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, bail};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use protocol::config::ResultLimits;
use protocol::limits;
use protocol::shape::{Shaped, is_useful_header};
use tokio::sync::Semaphore;

use crate::permit::Permit;
use crate::redact::{Redacted, Redactor};
use crate::upstream::Outcome;

const ADVICE: &str = "Ask for less: a smaller page, a filter or fewer fields.";
const HEADER_ROOM: usize = 16 << 10;
const LARGE_BODY: usize = 1 << 20;
/// Upstreams that stall must not hold up the others.
const LONGEST_WAIT_FOR_TURN: std::time::Duration = std::time::Duration::from_secs(2);
/// Large bodies take turns, which keeps memory low when many calls are in flight.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);

pub(super) async fn read(response: Response<Incoming>, limits: &ResultLimits, permit: &Permit<'_>) -> Result<Outcome> {
    let (head, body) = response.into_parts();
    let status = i64::from(head.status.as_u16());
    let bytes =
        read_body(body, &head.headers, limits.read_limit()).await.with_context(|| format!("status {status}"))?;
    let redactor = permit.redactor();
    let headers = useful_headers(&head.headers, &redactor);
    let withheld = |notice: &str| (Redacted::null(), Some(redactor.string(notice)));
    let (body, notice) = match bytes {
        None => withheld(&Shaped::too_large(limits, ADVICE).notice.unwrap_or_default()),
        Some(bytes) if bytes.is_empty() => (Redacted::null(), None),
        Some(bytes) => {
            let content_type = text_of(&head.headers, CONTENT_TYPE);
            let charset =
                content_type.split(';').find_map(|part| part.trim().strip_prefix("charset=")).unwrap_or_default();
            let encoding =
                encoding_rs::Encoding::for_label(charset.trim_matches('"').as_bytes()).unwrap_or(encoding_rs::UTF_8);
            let (text, _, malformed) = encoding.decode(&bytes);
            // Control characters other than those of a terminal's output would grow sixfold in JSON.
            let is_binary = text.bytes().any(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31));
            if is_binary || (malformed && !content_type.starts_with("text/")) {
                withheld(&format!("The body is not shown: it is {} bytes of binary data.", bytes.len()))
            } else {
                redactor.json_or_string(&text).fit(limits, headers.len(), ADVICE)
            }
        }
    };
    let fields = [
        ("status", Some(Redacted::number(status))),
        ("notice", notice),
        ("headers", Some(headers)),
        ("body", Some(body)),
    ];
    Ok(Outcome { result: Redacted::object(fields), status })
}

/// The body with its content encoding undone. `None` if that is over `limit`.
pub(super) async fn read_body(mut body: Incoming, headers: &HeaderMap, limit: usize) -> Result<Option<Vec<u8>>> {
    let encoding = text_of(headers, CONTENT_ENCODING);
    let is_plain = matches!(encoding.as_str(), "" | "identity");
    let (mut bytes, mut turn) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.context("the body ended early")?.into_data() else { continue };
        if bytes.len() + data.len() > if is_plain { limit } else { limits::RESPONSE_BYTES } {
            return Ok(None);
        }
        if bytes.len() > LARGE_BODY && turn.is_none() {
            turn = Some(tokio::time::timeout(LONGEST_WAIT_FOR_TURN, LARGE_BODIES.acquire()).await);
        }
        bytes.extend_from_slice(&data);
    }
    if is_plain || bytes.is_empty() {
        return Ok(Some(bytes));
    }
    if !matches!(encoding.as_str(), "gzip" | "x-gzip") {
        bail!("the body has a content encoding other than the gzip that was asked for, so it cannot be redacted");
    }
    let mut plain = Vec::new();
    let mut decoder = flate2::read::MultiGzDecoder::new(&bytes[..]).take(limit as u64 + 1);
    decoder.read_to_end(&mut plain).context("the body's gzip is damaged or ended early")?;
    Ok((plain.len() <= limit).then_some(plain))
}

/// All of a header's values, in lower case.
fn text_of(headers: &HeaderMap, name: http::HeaderName) -> String {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    values.join(", ").to_ascii_lowercase()
}

fn useful_headers(headers: &HeaderMap, redactor: &Redactor) -> Redacted {
    let (mut useful, mut room) = (BTreeMap::<&str, String>::new(), HEADER_ROOM);
    for (name, value) in headers.iter().filter(|(name, _)| is_useful_header(name.as_str())) {
        // Left out whole: a cut before redaction could split a secret.
        let Some(left) = room.checked_sub(name.as_str().len() + value.len()) else { continue };
        room = left;
        let joined = useful.entry(name.as_str()).or_default();
        joined.push_str(if joined.is_empty() { "" } else { ", " });
        joined.push_str(&String::from_utf8_lossy(value.as_bytes()));
    }
    redactor.table(useful.iter().map(|(name, value)| (*name, redactor.string(value))))
}
