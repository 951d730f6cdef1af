//! Reading an issuer's reply, which is JSON or, from some issuers, a form.

use anyhow::Result;
use http::{Response, StatusCode};
use hyper::body::Incoming;
use protocol::stored_login::seconds_to_use;
use redact::Redactor;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use zeroize::Zeroizing;

use crate::http::body;
use crate::reply_memory::ReplyMemory;

const LARGEST_REPLY: usize = 1 << 20;
/// The fields that explain an error, at any depth. No other is quoted: a reply that we cannot use may still hold a token.
const ERROR_FIELDS: [&str; 10] =
    ["error", "errors", "code", "type", "errorCode", "error_description", "errorSummary", "title", "message", "detail"];

pub(super) struct IssuerReply {
    pub status: StatusCode,
    /// Empty if the body was too large to be an issuer's.
    body: Zeroizing<Vec<u8>>,
}

/// What a reply to a token request grants. A token that is blank counts as missing.
pub(super) struct IssuedTokens {
    pub access: Option<Zeroizing<String>>,
    pub refresh: Option<Zeroizing<String>>,
    /// The reply names no other type than Bearer.
    pub is_bearer: bool,
    /// How long the access token may be used, if the reply says.
    pub seconds_to_use: Option<u32>,
}

#[derive(Default, Deserialize)]
struct TokenFields {
    access_token: Option<Zeroizing<String>>,
    /// GitHub's name for the access token.
    token: Option<Zeroizing<String>>,
    token_type: Option<String>,
    refresh_token: Option<Zeroizing<String>>,
    /// A number, or from some servers its digits in quotes.
    expires_in: Option<Value>,
}

impl IssuerReply {
    pub async fn read(response: Response<Incoming>) -> Result<Self> {
        let (head, incoming) = response.into_parts();
        let memory = ReplyMemory::default();
        let bytes = body::read(incoming, &head.headers, LARGEST_REPLY, &mut memory.share(), &|| {}).await?;
        Ok(Self { status: head.status, body: Zeroizing::new(bytes.unwrap_or_default()) })
    }

    /// The body of a success, as JSON. The parser's error is dropped, since it could quote a token.
    pub fn json<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok().filter(|_| self.status.is_success())
    }

    /// A reply grants nothing if its status is an error, or its body is neither JSON nor a form.
    pub fn tokens(&self) -> IssuedTokens {
        let mut fields = TokenFields::default();
        if self.status.is_success() {
            fields = self.json().or_else(|| serde_json::from_value(form_as_json(&self.body)).ok()).unwrap_or_default();
        }
        IssuedTokens {
            access: fields.access_token.or(fields.token).and_then(trimmed),
            refresh: fields.refresh_token.and_then(trimmed),
            is_bearer: fields.token_type.is_none_or(|kind| kind.eq_ignore_ascii_case("bearer")),
            seconds_to_use: fields.expires_in.as_ref().and_then(seconds_to_use),
        }
    }

    /// The issuer's own description of an error, redacted. Empty if the reply has none.
    pub fn explanation(&self, redactor: &Redactor) -> String {
        let reply = serde_json::from_slice(&self.body).unwrap_or_else(|_| form_as_json(&self.body));
        // A bare string may be the token itself.
        let texts = if reply.is_object() { error_texts(&reply) } else { Vec::new() };
        redactor.scrub(&texts.join(": ")).into_owned()
    }
}

fn trimmed(token: Zeroizing<String>) -> Option<Zeroizing<String>> {
    Some(Zeroizing::new(token.trim().to_owned())).filter(|token| !token.is_empty())
}

fn error_texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(items) => items.iter().flat_map(error_texts).collect(),
        Value::Object(fields) => ERROR_FIELDS.iter().filter_map(|key| fields.get(*key)).flat_map(error_texts).collect(),
        _ => Vec::new(),
    }
}

/// Issuers label a form in many ways, so its bytes decide. A page with `&access_token=` in a link is not a form.
fn form_as_json(body: &[u8]) -> Value {
    let body = body.trim_ascii();
    if !body.iter().all(|byte| byte.is_ascii_graphic() && !b"<>\"".contains(byte)) {
        return Value::Null;
    }
    form_urlencoded::parse(body).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use redact::Secret;

    use super::*;

    fn reply(status: u16, body: &str) -> IssuerReply {
        IssuerReply { status: StatusCode::from_u16(status).unwrap(), body: Zeroizing::new(body.into()) }
    }

    #[test]
    fn tokens_come_only_from_a_success_in_json_or_a_form() {
        for (status, body, access, refresh) in [
            (200, r#"{"access_token": "a", "refresh_token": "r"}"#, Some("a"), Some("r")),
            (200, r#"{"access_token": " a\n", "refresh_token": " "}"#, Some("a"), None),
            (201, r#"{"token": "a", "expires_at": "2030-01-01T00:00:00Z"}"#, Some("a"), None),
            (200, "access_token=a%2Bb&refresh_token=r\r\n", Some("a+b"), Some("r")),
            (200, r#"{"refresh_token": "r"}"#, None, Some("r")),
            (200, r#"{"access_token": ""}"#, None, None),
            (200, r#"{"access_token": 7}"#, None, None),
            (200, r#"<a href="/?a=b&access_token=a">"#, None, None),
            (200, "", None, None),
            (400, r#"{"access_token": "a", "refresh_token": "r"}"#, None, None),
            (302, "access_token=a", None, None),
        ] {
            let tokens = reply(status, body).tokens();
            assert_eq!(tokens.access.as_deref().map(String::as_str), access, "{body}");
            assert_eq!(tokens.refresh.as_deref().map(String::as_str), refresh, "{body}");
        }
    }

    #[test]
    fn a_token_has_a_type_and_a_lifetime() {
        let an_hour = seconds_to_use(&3600.into());
        assert!(an_hour.is_some());
        for (body, is_bearer, seconds) in [
            (r#"{"token_type": "BEARER", "expires_in": 3600}"#, true, an_hour),
            (r#"{"expires_in": "3600"}"#, true, an_hour),
            ("token_type=bearer&expires_in=3600", true, an_hour),
            (r#"{"token_type": "DPoP", "expires_in": "soon"}"#, false, None),
        ] {
            let tokens = reply(200, body).tokens();
            assert_eq!((tokens.is_bearer, tokens.seconds_to_use), (is_bearer, seconds), "{body}");
        }
    }

    #[test]
    fn an_explanation_quotes_only_error_fields_and_no_secret() {
        let mut redactor = Redactor::default();
        redactor.add(Arc::new(Secret::new("Xk29fjq0Lm7pw".into())));
        for (body, explanation) in [
            (r#"{"error_description": "expired", "error": "invalid_grant"}"#, "invalid_grant: expired"),
            (r#"{"errors": [{"title": "a"}, {"detail": "b", "id_token": "t"}]}"#, "a: b"),
            ("error=bad_code&access_token=t", "bad_code"),
            (r#"{"error": "no client has Xk29fjq0Lm7pw"}"#, "no client has [redacted by mcp-warden]"),
            (r#""a bare token""#, ""),
            (r#"["a bare token"]"#, ""),
            ("<h1>error=x</h1>", ""),
        ] {
            assert_eq!(reply(400, body).explanation(&redactor), explanation, "{body}");
        }
    }
}
