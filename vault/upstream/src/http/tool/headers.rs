//! The headers of a reply that an agent gets.

use std::collections::BTreeMap;

use http::response::Parts;
use protocol::json::Json;
use redact::{HiddenFields, Redacted};

use crate::call::Call;
use crate::http::body::{describes_encoded_bytes, is_encoded};
use crate::http::stored_object;

const HEADERS_BYTES: usize = 16 << 10;

const USEFUL: &[&str] = &[
    "allow",
    "cf-ray",
    "content-disposition",
    "content-length",
    "content-location",
    "content-range",
    "content-type",
    "deprecation",
    "etag",
    "last-modified",
    "link",
    "location",
    "sunset",
    "warning",
    "www-authenticate",
    "x-accepted-github-permissions",
    "x-amz-bucket-region",
    "x-amz-id-2",
    "x-amz-version-id",
    "x-github-sso",
];
/// Each service has its own names for limits, paging, errors and the id that its support asks for.
const USEFUL_PARTS: &[&str] = &[
    "continuation",
    "correlation-id",
    "cursor",
    "error",
    "next",
    "oauth-scopes",
    "page",
    "rate-limit",
    "ratelimit",
    "req-id",
    "request-id",
    "requestid",
    "retry",
    "total",
    "trace-id",
];

/// The headers that help an agent to page, retry, cache or report a fault, as far as `is_wanted` agrees.
pub(super) fn shown(call: &Call<'_>, head: &Parts, is_wanted: impl Fn(&str) -> bool) -> Redacted {
    let headers = &head.headers;
    let mut useful = BTreeMap::<&str, String>::new();
    let mut free_bytes = HEADERS_BYTES;
    for (name, value) in headers.iter().filter(|(name, _)| is_useful(name.as_str()) && is_wanted(name.as_str())) {
        // Left out whole: a cut before redaction could split a secret.
        let Some(left) = free_bytes.checked_sub(name.as_str().len() + value.len()) else { continue };
        free_bytes = left;
        let joined = useful.entry(name.as_str()).or_default();
        joined.push_str(if joined.is_empty() { "" } else { ", " });
        joined.push_str(&String::from_utf8_lossy(value.as_bytes()));
    }
    if is_encoded(headers) && !stored_object::passes_as_stored(call, head) {
        useful.retain(|name, _| !describes_encoded_bytes(name));
    }
    let redactor = call.secrets.redactor();
    useful.retain(|name, _| !redactor.is_in_any_case_in(name.as_bytes()));
    redactor.json(HiddenFields(&call.target.preset.result.hidden).hide_in_json(Json::of(&useful)))
}

/// `name` is in lower case.
fn is_useful(name: &str) -> bool {
    (USEFUL.contains(&name) || USEFUL_PARTS.iter().any(|part| name.contains(part))) && !name.contains("cookie")
}
