//! Which request headers an agent may set.

use protocol::text::{clip, visible};
use serde::{Deserialize, Serialize};

/// `range` is not here: it could split an echoed secret between replies, where redaction cannot see it.
const HARMLESS: &[&str] = &[
    "accept",
    "accept-language",
    "cache-control",
    "content-language",
    "content-type",
    "idempotency-key",
    "if-match",
    "if-modified-since",
    "if-none-match",
    "if-unmodified-since",
    "prefer",
    "x-correlation-id",
    "x-idempotency-key",
    "x-request-id",
];

/// Headers that change where a request goes, what it does or how it is framed.
const ROUTING: &[&str] = &[
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "forwarded",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-host",
    "x-original-method",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
];

/// `name` in lower case, if it is a valid name for a header.
pub fn name(name: &str) -> Option<String> {
    http::HeaderName::try_from(name).ok().map(|name| name.as_str().to_owned())
}

pub fn is_value(value: &str) -> bool {
    !value.chars().any(char::is_control)
}

/// CGI and the frameworks that follow it read `_` and `-` as the same.
pub(super) fn dashed(name: &str) -> String {
    name.replace('_', "-")
}

pub fn changes_routing(name: &str) -> bool {
    let name = dashed(name);
    ROUTING.contains(&name.as_str())
        || name.starts_with("proxy-")
        || name.starts_with("x-forwarded-")
        || is_method_override(&name)
}

pub fn is_credential(name: &str, credential_headers: &[String]) -> bool {
    let name = dashed(name);
    ["authorization", "cookie"].contains(&name.as_str()) || credential_headers.iter().any(|own| dashed(own) == name)
}

/// Whether a server could take this header, parameter or field for the request's method.
pub(super) fn is_method_override(key: &str) -> bool {
    // PHP reads a dot or a space in a name as `_`, and a name ends at `[` or NUL.
    let key = key.to_ascii_lowercase();
    let name = key.trim_start_matches(['[', ']']).split(['[', ']', '\0']).next().unwrap_or_default();
    let known = ["-method", "$httpmethod", "x-http-method", "x-http-method-override", "x-method-override"];
    [name, name.trim()].iter().any(|name| known.contains(&name.replace(['_', '.', ' '], "-").as_str()))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HeaderRules {
    /// `allowed_headers`.
    pub allowed: Vec<String>,
    /// `headers`, which every request gets.
    pub fixed: Vec<(String, String)>,
    /// The names of the headers that carry a credential.
    pub credentials: Vec<String>,
    /// S3 takes orders in headers, so a program may send only known headers.
    pub is_s3: bool,
}

impl HeaderRules {
    /// The agent's headers that are to be sent, without those that only repeat a fixed header.
    pub fn check(&self, asked: &[(String, String)]) -> Result<Vec<(String, String)>, String> {
        let mut sent: Vec<(String, String)> = Vec::new();
        for (spelled, value) in asked {
            let name =
                name(spelled).ok_or_else(|| format!("`{}` is not a header's name", visible(&clip(spelled, 60))))?;
            let refusal = |why: &str| format!("the header `{}` {why}", clip(&name, 60));
            if sent.iter().any(|(earlier, _)| *earlier == name) {
                return Err(refusal("is given twice"));
            }
            let header = (name.clone(), value.clone());
            if !self.fixed.contains(&header) {
                self.check_one(&name, value).map_err(|why| refusal(&why))?;
                sent.push(header);
            }
        }
        Ok(sent)
    }

    /// The first header that only `allowed_headers` is needed for.
    pub fn first_unlisted(&self, asked: &[(String, String)]) -> Option<String> {
        let is_unlisted = |name: &String| {
            let is_known = self.allowed.contains(name)
                || HARMLESS.contains(&name.as_str())
                || self.fixed.iter().any(|(fixed, _)| fixed == name);
            !is_known && !changes_routing(name) && !is_credential(name, &self.credentials)
        };
        asked.iter().filter_map(|(spelled, _)| name(spelled)).find(is_unlisted)
    }

    fn check_one(&self, name: &str, value: &str) -> Result<(), String> {
        if is_method_override(name) {
            return Err("is a method override, which is never allowed".to_owned());
        }
        if changes_routing(name) || is_credential(name, &self.credentials) {
            return Err(
                "is never taken from an agent: mcp-warden adds the credential and routes the request".to_owned()
            );
        }
        if !is_value(value) {
            return Err("has a control character in its value".to_owned());
        }
        if self.allowed.iter().any(|allowed| allowed == name) {
            return Ok(());
        }
        if self.fixed.iter().any(|(fixed, _)| fixed == name) {
            return Err("is set by the preset; leave it out".to_owned());
        }
        if !HARMLESS.contains(&name) {
            let allowed: Vec<&str> = self.allowed.iter().map(String::as_str).chain(HARMLESS.iter().copied()).collect();
            return Err(format!("is not in the preset's `allowed_headers`. Allowed: {}", allowed.join(", ")));
        }
        Ok(())
    }
}
