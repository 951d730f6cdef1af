//! The HTTP allow-list, and the request that passes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::path::{self, Path};
use super::pattern::{Pattern, nearest};
use super::{Allowed, Request, body, headers};
use crate::config::{Preset, Target};
use crate::operation::{BodyFormat, HttpCall};
use crate::text::{all_of, some_of};

pub const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HttpRules {
    pub methods: Vec<String>,
    /// Empty allows every path.
    pub paths: Vec<Pattern>,
    pub allowed_headers: Vec<String>,
    pub fixed_headers: Vec<(String, String)>,
    pub credential_header: String,
    pub body_format: BodyFormat,
}

/// A request as it goes on the wire, but for the base URL and the credential.
#[derive(Debug, Serialize)]
pub struct HttpRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    pub agent_headers: Vec<(String, String)>,
    /// Fixed headers and the content type, where the agent's do not replace them.
    pub preset_headers: Vec<(String, String)>,
    pub body: Option<String>,
}

impl HttpRequest {
    pub fn url(&self, preset: &Preset) -> String {
        let Target::Http(target) = &preset.target else { return String::new() };
        let separator = if self.query.is_empty() { "" } else { "?" };
        format!("{}{}{separator}{}", target.base_url, self.path, self.query)
    }

    pub fn headers(&self) -> impl Iterator<Item = &(String, String)> {
        self.agent_headers.iter().chain(&self.preset_headers)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(set, _)| set == name).map(|(_, value)| value.as_str())
    }
}

impl HttpRules {
    pub(super) fn check(&self, call: &HttpCall) -> Result<Allowed, String> {
        let method = call.method.trim().to_ascii_uppercase();
        let (raw_path, inline_query) = call.path.split_once('?').unwrap_or((&call.path, ""));
        let path = Path::parse(raw_path)?;
        let because = self.check_route(&method, &path)?;
        let mut request = HttpRequest {
            method,
            path: path.sent,
            query: query(inline_query, &call.query)?,
            agent_headers: headers::check(self, &call.headers)?,
            preset_headers: Vec::new(),
            body: None,
        };
        request.preset_headers =
            self.fixed_headers.iter().filter(|(name, _)| request.header(name).is_none()).cloned().collect();
        if let Some(body) = &call.body {
            add_body(&mut request, body.get(), call.body_format.unwrap_or(self.body_format))?;
        }
        Ok(Allowed { request: Request::Http(request), approval: None, because })
    }

    fn check_route(&self, method: &str, path: &Path) -> Result<String, String> {
        if !self.methods.iter().any(|allowed| allowed == method) {
            let method = METHODS.into_iter().find(|known| *known == method).unwrap_or("this method");
            return Err(format!(
                "{method} is not in the preset's `allowed_methods`. Allowed: {}",
                some_of(&self.methods, 7)
            ));
        }
        match self.paths.iter().find(|pattern| path.matches(pattern)) {
            Some(pattern) => Ok(format!("{method} is allowed, and the path matches `{}`", pattern.as_str())),
            None if self.paths.is_empty() => Ok(format!("{method} is allowed, and so is every path")),
            None => {
                let allowed = nearest(self.paths.iter().map(Pattern::as_str), &path.decoded);
                Err(format!(
                    "the path matches none of the preset's `allowed_paths`{}. Allowed: {allowed}",
                    slash_hint(path)
                ))
            }
        }
    }

    pub(super) fn describe(&self) -> Vec<(&'static str, String)> {
        let paths =
            if self.paths.is_empty() { "ALL".to_owned() } else { all_of(self.paths.iter().map(Pattern::as_str)) };
        let mut lines = vec![("Methods", all_of(&self.methods)), ("Paths", paths)];
        if !self.allowed_headers.is_empty() {
            lines.push(("Agent's headers", all_of(&self.allowed_headers)));
        }
        if !self.fixed_headers.is_empty() {
            let fixed = self.fixed_headers.iter().map(|(name, value)| format!("{name}: {value}"));
            lines.push(("Fixed headers", all_of(fixed)));
        }
        lines
    }
}

fn slash_hint(path: &Path) -> &'static str {
    if path.sent.to_ascii_uppercase().contains("%2F") {
        " (%2F counts as a slash unless the pattern spells %2F)"
    } else {
        ""
    }
}

/// With everything but letters, digits and `-_.~` percent-encoded.
pub fn url_encoded(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

fn query(inline: &str, pairs: &[(String, String)]) -> Result<String, String> {
    let inline = Some(path::as_sent(inline, "query")?).filter(|inline| !inline.is_empty());
    let parts: Vec<String> = inline
        .into_iter()
        .chain(pairs.iter().map(|(key, value)| format!("{}={}", url_encoded(key), url_encoded(value))))
        .collect();
    let query = parts.join("&");
    if body::form_keys(&query).any(|key| headers::is_method_override(&key)) {
        return Err("the query has a method override (such as `_method`), which is never allowed".to_owned());
    }
    Ok(query)
}

fn add_body(request: &mut HttpRequest, json: &str, format: BodyFormat) -> Result<(), String> {
    let encoded = body::encode(json, format)?;
    if request.header("content-type").is_none() {
        request.preset_headers.push(("content-type".to_owned(), body::content_type(format).to_owned()));
    }
    if body::has_method_override(&encoded, format, request.header("content-type").unwrap_or_default()) {
        return Err("the body has a method override (such as `_method`), which is never allowed".to_owned());
    }
    request.body = Some(encoded);
    Ok(())
}
