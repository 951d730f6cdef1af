//! An HTTP reply on its way to the agent: read under the cap, decoded, redacted, and only then narrowed.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use flate2::write::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use protocol::config::ResultLimits;
use protocol::limits;
use protocol::shape::{Shaped, is_useful_header};

use crate::permit::Permit;
use crate::redact::{Redacted, Redactor};
use crate::room::Room;
use crate::upstream::Outcome;

const ADVICE: &str = "Ask for less: a smaller page, a filter or fewer fields.";
const HEADER_ROOM: usize = 16 << 10;

pub(super) async fn read(response: Response<Incoming>, limits: &ResultLimits, permit: &Permit<'_>) -> Result<Outcome> {
    let (head, body) = response.into_parts();
    let status = i64::from(head.status.as_u16());
    let bytes = read_body(body, &head.headers, limits.read_limit(), &permit.session.room).await;
    let bytes = bytes.with_context(|| format!("status {status}"))?;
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
pub(super) async fn read_body(
    mut body: Incoming,
    headers: &HeaderMap,
    limit: usize,
    room: &Room,
) -> Result<Option<Vec<u8>>> {
    const DAMAGED: &str = "the body's gzip is damaged or ended early";
    let encoding = text_of(headers, CONTENT_ENCODING);
    let is_gzip = matches!(encoding.as_str(), "gzip" | "x-gzip");
    let (mut plain, mut gzip, mut received, mut share) = (Vec::new(), None, 0, room.share());
    while let Some(frame) = body.frame().await {
        let mut data = frame.context("the body ended early")?.into_data().unwrap_or_default();
        received += data.len();
        while !data.is_empty() {
            ensure!(
                is_gzip || matches!(encoding.as_str(), "" | "identity"),
                "the body has a content encoding other than the gzip that was asked for, so it cannot be redacted"
            );
            let (used, length) = if is_gzip {
                // Each write gives one small buffer's worth, so a bomb is stopped as it unfolds.
                let gzip = gzip.get_or_insert_with(|| MultiGzDecoder::new(Vec::new()));
                (gzip.write(&data).ok().filter(|used| *used > 0).context(DAMAGED)?, gzip.get_ref().len())
            } else {
                (plain.write(&data)?, plain.len())
            };
            if length > limit || received > limits::RESPONSE_BYTES {
                return Ok(None);
            }
            data = data.slice(used..);
            share.grow_to(length).await?;
        }
    }
    let plain = gzip.map_or(Ok(plain), MultiGzDecoder::finish).context(DAMAGED)?;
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
