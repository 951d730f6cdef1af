//! The HTTP allow-list, and the request that passes it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::path::{self, Path};
use super::pattern::{Pattern, nearest};
use super::{Allowed, Request, body, graphql, headers};
use crate::config::{Approval, Preset, Target};
use crate::operation::{BodyFormat, HttpCall};
use crate::text::{all_of, some_of};

pub const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct HttpRules {
    pub methods: Vec<String>,
    /// Empty allows every path.
    pub paths: Vec<Pattern>,
    pub rules: Vec<Rule>,
    pub denied_paths: Vec<Pattern>,
    pub only_graphql_queries: bool,
    pub allowed_headers: Vec<String>,
    pub fixed_headers: Vec<(String, String)>,
    pub credential_header: String,
    pub credential_parameters: Vec<String>,
    /// A signature covers one spelling only, so these parts are sent in it.
    pub canonical_query: bool,
    pub canonical_path: bool,
    pub body_format: BodyFormat,
}

/// Methods paired with a path, beside `methods` and `paths`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub methods: Vec<String>,
    pub path: Pattern,
    pub approval: Option<Approval>,
}

impl Rule {
    fn matches(&self, method: &str, path: &Path) -> bool {
        self.has_method(method) && path.matches(&self.path)
    }

    /// Whether any server might take the request for one that this rule matches.
    fn could_apply(&self, method: &str, path: &Path) -> bool {
        // Most servers answer HEAD by running GET's handler.
        let has_method = self.has_method(method) || (method == "HEAD" && self.has_method("GET"));
        has_method && path.could_be(&self.path)
    }

    fn has_method(&self, method: &str) -> bool {
        self.methods.iter().any(|listed| listed == method)
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}", self.methods.join(","), self.path.as_str())?;
        self.approval.map_or(Ok(()), |approval| write!(formatter, " ({approval})"))
    }
}

/// A request as it goes on the wire, but for the base URL and the credential.
#[derive(Debug, Default, Serialize)]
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
    pub(super) fn check(&self, call: &HttpCall, usual: Approval) -> Result<Allowed, String> {
        let method = call.method.trim().to_ascii_uppercase();
        let (raw_path, inline_query) = call.path.split_once('?').unwrap_or((&call.path, ""));
        let path = Path::parse(raw_path)?;
        let (because, approval) = self.check_route(&method, &path, usual)?;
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
        self.guard_credential(&mut request)?;
        if self.only_graphql_queries {
            graphql::check(&request, request.header("content-type").unwrap_or_default())?;
        }
        Ok(Allowed { request: Request::Http(request), approval, because })
    }

    fn guard_credential(&self, request: &mut HttpRequest) -> Result<(), String> {
        // Servers differ on letter case, and on dots, spaces and brackets in a name.
        let plain =
            |name: &str| name.split('[').next().unwrap_or_default().trim().to_lowercase().replace(['.', ' ', '-'], "_");
        let form = request.body.as_deref().filter(|_| {
            request.header("content-type").is_some_and(|kind| kind.to_ascii_lowercase().contains("urlencoded"))
        });
        for reserved in &self.credential_parameters {
            if body::form_keys(&request.query)
                .chain(form.into_iter().flat_map(body::form_keys))
                .any(|key| plain(&key) == plain(reserved))
            {
                return Err(format!(
                    "the parameter `{reserved}` carries the credential, which mcp-warden adds. Leave it out"
                ));
            }
        }
        if self.canonical_query {
            let pairs = form_urlencoded::parse(request.query.as_bytes())
                .map(|(key, value)| format!("{}={}", url_encoded(&key), url_encoded(&value)));
            request.query = pairs.collect::<Vec<_>>().join("&");
        }
        if self.canonical_path {
            let decoded = percent_encoding::percent_decode_str(&request.path).decode_utf8_lossy().into_owned();
            request.path = url_encoded(&decoded).to_string().replace("%2F", "/");
        }
        Ok(())
    }

    /// A GET of a plain path that the preset allows, or else of its base URL. Only the status comes back.
    pub(super) fn probe(&self, usual: Approval) -> Result<HttpRequest, String> {
        let get = || "GET".to_owned();
        let plain =
            self.paths.iter().chain(self.rules.iter().map(|rule| &rule.path)).filter_map(Pattern::plain_example);
        let mut allowed =
            plain.filter_map(|path| self.check(&HttpCall { method: get(), path, ..HttpCall::default() }, usual).ok());
        if let Some(Allowed { request: Request::Http(request), .. }) =
            allowed.find(|allowed| allowed.approval.is_none_or(|approval| approval <= usual))
        {
            return Ok(request);
        }
        let root = Path::parse("/")?;
        let guarded = self
            .rules
            .iter()
            .filter(|rule| rule.approval > Some(usual) && rule.methods.contains(&get()))
            .map(|rule| &rule.path);
        if self.denied_paths.iter().chain(guarded).any(|pattern| root.could_be(pattern)) {
            return Err("nothing to probe: the preset allows no plain path, and guards its base URL".to_owned());
        }
        Ok(HttpRequest { method: get(), preset_headers: self.fixed_headers.clone(), ..HttpRequest::default() })
    }

    /// Of several rules that match, the strictest approval holds. A rule comes before `allowed_paths`.
    fn check_route(&self, method: &str, path: &Path, usual: Approval) -> Result<(String, Option<Approval>), String> {
        if let Some(denied) = self.denied_paths.iter().find(|pattern| path.could_be(pattern)) {
            return Err(format!("the path matches `{}` in the preset's `denied_paths`", denied.as_str()));
        }
        let approval_of = |rule: &Rule| rule.approval.unwrap_or(usual);
        let matching = self.rules.iter().filter(|rule| rule.matches(method, path));
        let (mut because, mut approval) = match matching.max_by_key(|rule| approval_of(rule)) {
            Some(rule) => (format!("the call matches the rule `{rule}`"), approval_of(rule)),
            None => (self.check_lists(method, path).map_err(|problem| self.no_route(path, problem))?, usual),
        };
        // A stricter rule must not be dodged by another spelling of its path.
        for rule in &self.rules {
            if approval_of(rule) > approval && rule.could_apply(method, path) {
                because = format!("a server could read the call as matching the rule `{rule}`");
                approval = approval_of(rule);
            }
        }
        Ok((because, Some(approval)))
    }

    fn no_route(&self, path: &Path, problem_with_lists: String) -> String {
        if self.rules.is_empty() {
            return problem_with_lists;
        }
        let rules: Vec<String> = self.rules.iter().map(Rule::to_string).collect();
        let allowed = nearest(rules.iter().map(String::as_str), &path.decoded);
        let mut reason =
            format!("the call matches none of the preset's `rules`{}. Allowed: {allowed}", slash_hint(path));
        if !self.methods.is_empty() {
            reason += &format!(". Besides, {problem_with_lists}");
        }
        reason
    }

    fn check_lists(&self, method: &str, path: &Path) -> Result<String, String> {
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
        lines.retain(|_| !self.methods.is_empty() || self.rules.is_empty());
        lines.extend((!self.rules.is_empty()).then(|| ("Rules", all_of(self.rules.iter().map(Rule::to_string)))));
        lines.extend(
            (!self.denied_paths.is_empty()).then(|| ("Never", all_of(self.denied_paths.iter().map(Pattern::as_str)))),
        );
        lines.extend(self.only_graphql_queries.then(|| ("GraphQL", "queries only".to_owned())));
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
    body::check_charset(&encoded, request.header("content-type").unwrap_or_default())?;
    if body::has_method_override(&encoded, format, request.header("content-type").unwrap_or_default()) {
        return Err("the body has a method override (such as `_method`), which is never allowed".to_owned());
    }
    request.body = Some(encoded);
    Ok(())
}
