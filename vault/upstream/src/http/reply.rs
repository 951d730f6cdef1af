//! An HTTP reply on its way to the agent: its useful headers, and its body as text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::Incoming;
use policy::ResultLimits;
use protocol::json::Json;
use redact::{BodyFacts, HiddenFields, Redacted, Redactor, Shown, show_body};

use super::body::{self, charset_in, text_of};
use crate::call::{Call, Reply};

const ADVICE: &str = "Ask for less: a smaller page, a filter or fewer fields.";
const HEADERS_BYTES: usize = 16 << 10;
/// A larger body is worked on by another thread, so that it holds up no other call.
const LARGE_BYTES: usize = 256 << 10;

pub(super) async fn read(call: &Call<'_>, response: Response<Incoming>) -> Result<Reply> {
    let limits = &call.target.preset.result;
    let (head, incoming) = response.into_parts();
    let status = i64::from(head.status.as_u16());
    let mut share = call.reply_memory.share();
    let bytes = body::read(incoming, &head.headers, limits.read_limit(), &mut share, &|| {}).await;
    let bytes = bytes.with_context(|| format!("status {status}"))?;
    let redactor = call.secrets.redactor();
    let headers = redactor.json(HiddenFields(&limits.hidden).hide_in_json(useful_headers(&head.headers)));
    let reserved_bytes = headers.size();
    let shown = match bytes {
        None => Shown::too_large(limits, ADVICE),
        Some(bytes) if bytes.len() > LARGE_BYTES => {
            let limits = limits.clone();
            tokio::task::spawn_blocking(move || show(&head, &bytes, &redactor, &limits, reserved_bytes)).await?
        }
        Some(bytes) => show(&head, &bytes, &redactor, limits, reserved_bytes),
    };
    let fields = [("status", Some(Redacted::number(status))), ("headers", Some(headers)), ("body", Some(shown.body))];
    Ok(Reply::with_status(Redacted::result(Vec::from_iter(shown.notice), fields), status))
}

fn show(head: &Parts, bytes: &[u8], redactor: &Redactor, limits: &ResultLimits, reserved_bytes: usize) -> Shown {
    if bytes.is_empty() {
        return Shown::whole(Redacted::null());
    }
    if head.status == StatusCode::PARTIAL_CONTENT && !limits.hidden.is_empty() {
        let notice = "The body is withheld: the preset's `hidden_fields` cannot be found in a part of a reply. \
                      Leave `Range` out.";
        return Shown::withheld(notice.to_owned());
    }
    let content_type = text_of(&head.headers, CONTENT_TYPE);
    let labelled = Encoding::for_label(charset_in(&content_type).as_bytes()).unwrap_or(UTF_8);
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
    show_body(&text, redactor, limits, &facts)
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

fn useful_headers(headers: &HeaderMap) -> Json {
    let mut useful = BTreeMap::<&str, String>::new();
    let mut free_bytes = HEADERS_BYTES;
    for (name, value) in headers.iter().filter(|(name, _)| is_useful_header(name.as_str())) {
        // Left out whole: a cut before redaction could split a secret.
        let Some(left) = free_bytes.checked_sub(name.as_str().len() + value.len()) else { continue };
        free_bytes = left;
        let joined = useful.entry(name.as_str()).or_default();
        joined.push_str(if joined.is_empty() { "" } else { ", " });
        joined.push_str(&String::from_utf8_lossy(value.as_bytes()));
    }
    Json::of(&useful)
}

/// Whether a reply's header, named in lower case, helps an agent to page, retry or cache. Cookies never do.
fn is_useful_header(name: &str) -> bool {
    const USEFUL: [&str; 16] = [
        "allow",
        "content-location",
        "content-range",
        "content-type",
        "etag",
        "last-modified",
        "link",
        "location",
        "request-id",
        "x-next-page",
        "x-page",
        "x-per-page",
        "x-request-id",
        "x-total",
        "x-total-count",
        "x-total-pages",
    ];
    let is_about_limits = ["ratelimit", "rate-limit", "retry"].iter().any(|word| name.contains(word));
    (USEFUL.contains(&name) || is_about_limits) && !name.contains("cookie")
}
