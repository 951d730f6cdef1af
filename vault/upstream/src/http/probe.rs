//! The request of `doctor --deep`. Nothing that the upstream wrote is passed on.

use anyhow::Result;
use policy::{HttpDestination, HttpRequest};
use redact::Redacted;
use serde_json::Value;

use super::tool_call;
use crate::call::{Call, Reply};

/// Gives the status, and `not_ok` if the body has `"ok": false`. That is how Slack refuses a key, with status 200.
pub(crate) async fn run(call: &Call<'_>, destination: &HttpDestination, request: &HttpRequest) -> Result<Reply> {
    let reply = tool_call::run(call, destination, request).await?;
    let result: Value = serde_json::from_str(reply.result.text()).unwrap_or_default();
    let body = &result["body"];
    let not_ok =
        (body["ok"] == false).then(|| Redacted::clean_text(blamed(body["error"].as_str().unwrap_or_default())));
    let result = Redacted::object([("status", Some(Redacted::number(reply.status))), ("not_ok", not_ok)]);
    Ok(Reply { result, ..reply })
}

/// What an error code of Slack's blames: the request, the service or the key.
fn blamed(code: &str) -> &'static str {
    match code {
        "unknown_method" | "invalid_arguments" | "channel_not_found" | "user_not_found" => "request",
        "ratelimited" | "fatal_error" | "internal_error" | "service_unavailable" | "request_timeout" => "service",
        _ => "key",
    }
}
