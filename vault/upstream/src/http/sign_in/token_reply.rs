//! What an issuer answers to a token request: JSON, or from some a form.

use redact::Redactor;
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::Value;

/// Those that explain an error, at any depth. No other is quoted: a reply that we cannot use may still hold a token.
const ERROR_FIELDS: [&str; 10] =
    ["error", "errors", "code", "type", "errorCode", "error_description", "errorSummary", "title", "message", "detail"];

#[derive(Default, Deserialize)]
pub(super) struct TokenReply {
    pub access_token: Option<SecretString>,
    /// GitHub's name for it.
    pub token: Option<SecretString>,
    pub token_type: Option<String>,
    pub refresh_token: Option<SecretString>,
    /// A number, or from some servers its digits in quotes.
    pub expires_in: Option<Value>,
}

impl TokenReply {
    /// It has no token if the body is neither JSON nor a form.
    pub fn parse(body: &[u8]) -> Self {
        serde_json::from_slice(body).or_else(|_| serde_json::from_value(form_as_json(body))).unwrap_or_default()
    }
}

/// Why there is no token, in the issuer's words, and the fix.
pub(super) fn failure(status: u16, body: &[u8], redactor: &Redactor) -> String {
    let said = explanation(body, redactor);
    let fix = match status {
        429 | 500.. => "Try again later",
        400 | 401 | 403 => "Check the preset's `auth`, and store fresh credentials if they were revoked",
        _ if said.is_empty() => "The reply is not JSON or a form with an access token. Check `token_url` or `api_url`",
        _ => "Check the preset's `auth`",
    };
    format!("status {status}, {said:?}. {fix}")
}

pub(super) fn explanation(body: &[u8], redactor: &Redactor) -> String {
    let reply = serde_json::from_slice(body).unwrap_or_else(|_| form_as_json(body));
    // A bare string may be the token itself.
    let said = if reply.is_object() { explanations(&reply) } else { Vec::new() };
    redactor.scrub(&said.join(": ")).into_owned()
}

fn explanations(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(explanations).collect(),
        Value::Object(fields) => {
            ERROR_FIELDS.iter().filter_map(|key| fields.get(*key)).flat_map(explanations).collect()
        }
        _ => Vec::new(),
    }
}

/// Issuers label a form in many ways, so its bytes decide. A page with `&access_token=` in a link is none.
fn form_as_json(body: &[u8]) -> Value {
    let body = body.trim_ascii();
    if !body.iter().all(|byte| byte.is_ascii_graphic() && !b"<>\"".contains(byte)) {
        return Value::Null;
    }
    form_urlencoded::parse(body).collect()
}
