//! An HTTP reply on its way to the agent: read under the cap, decoded, redacted, and only then narrowed.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use flate2::write::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use protocol::config::ResultLimits;
use protocol::limits;
use protocol::shape::{Json, Shaped, is_useful_header};

use crate::permit::Permit;
use crate::redact::{BodyFacts, HiddenFields, Redacted, Redactor, Shown};
use crate::room::Share;
use crate::upstream::Outcome;

const ADVICE: &str = "Ask for less: a smaller page, a filter or fewer fields.";
const HEADER_ROOM: usize = 16 << 10;
/// A larger body is worked on by another thread, so that it holds up no other call.
const LARGE_BYTES: usize = 256 << 10;

pub(super) async fn read(response: Response<Incoming>, limits: &ResultLimits, permit: &Permit<'_>) -> Result<Outcome> {
    let (head, body) = response.into_parts();
    let status = i64::from(head.status.as_u16());
    let mut share = permit.session.room.share();
    let bytes = read_body(body, &head.headers, limits.read_limit(), &mut share).await;
    let bytes = bytes.with_context(|| format!("status {status}"))?;
    let redactor = permit.redactor();
    let headers = redactor.json(HiddenFields(&limits.hidden).hide_in_json(useful_headers(&head.headers)));
    let reserved_bytes = headers.len();
    let shown = match bytes {
        None => Shown::of(Shaped::too_large(limits, ADVICE)),
        Some(bytes) if bytes.len() > LARGE_BYTES => {
            let limits = limits.clone();
            tokio::task::spawn_blocking(move || show(&head, &bytes, &redactor, &limits, reserved_bytes)).await?
        }
        Some(bytes) => show(&head, &bytes, &redactor, limits, reserved_bytes),
    };
    let fields = [("status", Some(Redacted::number(status))), ("headers", Some(headers)), ("body", Some(shown.body))];
    Ok(Outcome { result: Redacted::result(Vec::from_iter(shown.notice), fields), status })
}

fn show(head: &Parts, bytes: &[u8], redactor: &Redactor, limits: &ResultLimits, reserved_bytes: usize) -> Shown {
    if bytes.is_empty() {
        return Shown { body: Redacted::null(), notice: None };
    }
    if head.status == StatusCode::PARTIAL_CONTENT && !limits.hidden.is_empty() {
        let notice = "The body is withheld: the preset's `hidden_fields` cannot be found in a part of a reply. \
                      Leave `Range` out.";
        return Shown::withheld(notice.to_owned());
    }
    let content_type = text_of(&head.headers, CONTENT_TYPE);
    let charset = content_type.split(';').find_map(|part| part.trim().strip_prefix("charset=")).unwrap_or_default();
    let labelled = Encoding::for_label(charset.trim_matches('"').as_bytes()).unwrap_or(UTF_8);
    let (text, encoding, malformed) = labelled.decode(bytes);
    // Control characters other than those of a terminal's output would grow sixfold in JSON.
    let is_binary = text.bytes().any(|byte| matches!(byte, 0..=6 | 14..=26 | 28..=31));
    if is_binary || (malformed && !content_type.starts_with("text/")) {
        return Shown::withheld(format!("The body is not shown: it is {} bytes of binary data.", bytes.len()));
    }
    if decoding_would_disguise(bytes, encoding, redactor, HiddenFields(&limits.hidden)) {
        return Shown::withheld(format!(
            "The body is withheld: it holds a secret or a hidden field that its charset, {}, would turn into other \
             characters. Ask for UTF-8.",
            encoding.name()
        ));
    }
    let facts = BodyFacts { is_labelled_json: content_type.contains("json"), reserved_bytes, advice: ADVICE };
    redactor.body(&text, limits, &facts)
}

/// Under a wrong label, a secret is decoded into characters that we would not find and the agent could turn back.
fn decoding_would_disguise(
    bytes: &[u8],
    encoding: &'static Encoding,
    redactor: &Redactor,
    hidden: HiddenFields<'_>,
) -> bool {
    if encoding == UTF_8 {
        return false;
    }
    let keeps_ascii = encoding.is_single_byte();
    // Real UTF-16 has its NULs, and is decoded as it was meant.
    let stretches = || bytes.split(|byte| *byte == 0).filter(|stretch| stretch.len() > 1);
    let loses_a_secret = |stretch: &[u8]| {
        redactor.places_in(stretch).into_iter().any(|place| !keeps_ascii || !stretch[place].is_ascii())
    };
    let loses_a_name = |stretch: &[u8]| !keeps_ascii && hidden.is_named_in(&String::from_utf8_lossy(stretch));
    stretches().any(loses_a_secret) || stretches().any(loses_a_name)
}

/// The body with its content encoding undone. `None` if that is over `limit`.
pub(super) async fn read_body(
    mut body: Incoming,
    headers: &HeaderMap,
    limit: usize,
    share: &mut Share<'_>,
) -> Result<Option<Vec<u8>>> {
    const DAMAGED: &str = "the body's gzip is damaged or ended early";
    let encoding = text_of(headers, CONTENT_ENCODING);
    let is_gzip = matches!(encoding.as_str(), "gzip" | "x-gzip");
    let (mut plain, mut gzip, mut received) = (Vec::new(), None, 0);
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

fn useful_headers(headers: &HeaderMap) -> Json {
    let (mut useful, mut room) = (BTreeMap::<&str, String>::new(), HEADER_ROOM);
    for (name, value) in headers.iter().filter(|(name, _)| is_useful_header(name.as_str())) {
        // Left out whole: a cut before redaction could split a secret.
        let Some(left) = room.checked_sub(name.as_str().len() + value.len()) else { continue };
        room = left;
        let joined = useful.entry(name.as_str()).or_default();
        joined.push_str(if joined.is_empty() { "" } else { ", " });
        joined.push_str(&String::from_utf8_lossy(value.as_bytes()));
    }
    Json::of(&useful)
}
