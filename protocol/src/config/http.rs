//! The keys of an HTTP preset.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::auth::Auth;
use super::keys::Keys;
use super::preset::{Approval, Target};
use crate::operation::BodyFormat;
use crate::policy::{Allow, HttpRules, METHODS, Pattern, Rule, headers};

pub(super) const KEYS: &[&str] = &[
    "base_url",
    "auth",
    "allowed_methods",
    "allowed_paths",
    "allowed_headers",
    "headers",
    "body_format",
    "rules",
    "denied_paths",
    "graphql",
    "client_cert_secret",
    "client_key_secret",
];

#[derive(Debug, Clone)]
pub struct HttpTarget {
    /// Without a final slash.
    pub base_url: String,
    pub origin: Origin,
    pub auth: Auth,
    /// The secrets that hold a client certificate and its key, which may be one and the same.
    pub identity: Option<(String, String)>,
}

/// Where a URL leads.
#[derive(Debug, Clone)]
pub struct Origin {
    pub https: bool,
    pub host: String,
}

impl Origin {
    /// Accepts a URL that a secret may be sent to: https, or http on loopback.
    pub fn of(url: &str) -> Result<Self, &'static str> {
        let origin = Self::of_any(url)?;
        if !origin.https && !is_loopback(&origin.host) {
            return Err("must start with https:// (http:// is for loopback addresses only)");
        }
        Ok(origin)
    }

    pub(super) fn of_any(url: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "must be a URL such as https://api.example.com/v1";
        let uri: http::Uri = url.parse().map_err(|_| EXPECTED)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(EXPECTED)?;
        if authority.as_str().contains('@') {
            return Err("must not hold a user name or password: store the password with `mcp-warden secret add`");
        }
        if url.contains(['?', '#']) || !url.is_ascii() {
            return Err("must be plain ASCII, with no query or fragment");
        }
        if authority.port_u16().is_none() && authority.as_str() != authority.host() {
            return Err("has a port that is not a number from 0 to 65535");
        }
        let https = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(EXPECTED),
        };
        Ok(Self { https, host: authority.host().trim_matches(['[', ']']).to_ascii_lowercase() })
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

pub(super) fn read(keys: &mut Keys, warnings: &mut Vec<String>) -> Result<(Allow, Target), String> {
    let base_url = keys.required::<String>("base_url")?.trim().trim_end_matches('/').to_owned();
    let origin = Origin::of(&base_url).map_err(|problem| keys.problem("base_url", problem))?;
    let identity = match keys.optional_secret("client_cert_secret")? {
        Some(certificate) if origin.https => {
            Some((certificate.clone(), keys.optional_secret("client_key_secret")?.unwrap_or(certificate)))
        }
        Some(_) => return Err(keys.problem("client_cert_secret", "needs an https:// `base_url`")),
        None if keys.has("client_key_secret") => {
            return Err(keys.problem("client_key_secret", "needs `client_cert_secret`"));
        }
        None => None,
    };
    let auth = keys.table("auth")?.map(|auth| Auth::read(auth, &base_url)).transpose()?;
    let auth = auth.or(identity.as_ref().map(|_| Auth::None)).ok_or_else(|| keys.problem("auth", "is missing"))?;
    let aws = if let Auth::AwsSigV4(aws) = &auth { Some(aws) } else { None };
    let formats = [("json", BodyFormat::Json), ("form", BodyFormat::Form), ("text", BodyFormat::Text)];
    let rules = HttpRules {
        methods: methods(keys)?,
        paths: keys.patterns("allowed_paths")?,
        rules: rules(keys)?,
        denied_paths: keys.patterns("denied_paths")?,
        only_graphql_queries: keys.word("graphql", &[("queries", true), ("all", false)])?.unwrap_or_default(),
        allowed_headers: allowed_headers(keys, &auth)?,
        fixed_headers: fixed_headers(keys, &auth)?,
        credential_parameters: auth.parameters(),
        canonical_query: aws.is_some(),
        canonical_path: aws.is_some_and(|aws| aws.service == "s3"),
        credential_header: auth.header().to_owned(),
        body_format: keys.word("body_format", &formats)?.unwrap_or_default(),
    };
    if rules.methods.is_empty() && rules.rules.is_empty() {
        warnings.push("it has no `allowed_methods` or `rules`, so it refuses every call".to_owned());
    } else if rules.paths.is_empty() && !rules.methods.is_empty() {
        warnings.push(format!("it has no `allowed_paths`, so every path under {base_url} is allowed"));
    }
    let patterns = rules.paths.iter().chain(&rules.denied_paths).chain(rules.rules.iter().map(|rule| &rule.path));
    for path in patterns.map(Pattern::as_str) {
        if path.ends_with("/*") || path.starts_with(char::is_alphanumeric) {
            warnings.push(format!(
                "`{path}` will not match what it seems to: a path starts with /, and anything below /a is /a/.*"
            ));
        }
    }
    Ok((Allow::Http(rules), Target::Http(HttpTarget { base_url, origin, auth, identity })))
}

fn methods(keys: &mut Keys) -> Result<Vec<String>, String> {
    let methods: Vec<String> = keys.or_default("allowed_methods")?;
    let methods: Vec<String> = methods.iter().map(|method| method.trim().to_ascii_uppercase()).collect();
    if methods.iter().any(|method| !METHODS.contains(&method.as_str())) {
        return Err(keys.problem("allowed_methods", format!("may hold only {}", METHODS.join(", "))));
    }
    Ok(methods)
}

/// Each is "GET /path", or a table with that as its `rule` and an `approval`.
fn rules(keys: &mut Keys) -> Result<Vec<Rule>, String> {
    let rule = |value: toml::Value| {
        let table = if let toml::Value::Table(table) = value {
            table
        } else {
            toml::Table::from_iter([("rule".to_owned(), value)])
        };
        let mut keys = Keys::new(table, "rules.");
        keys.only(&["rule", "approval"])?;
        let text: String = keys.required("rule")?;
        let ends_the_methods =
            |(at, _): &(usize, &str)| !text[..*at].trim().is_empty() && !text[..*at].trim().ends_with(',');
        let (methods, path) = text.split_at(text.match_indices(' ').find(ends_the_methods).map_or(0, |(at, _)| at));
        let methods: Vec<String> = methods.split([',', '|']).map(|method| method.trim().to_ascii_uppercase()).collect();
        if methods.iter().any(|method| !METHODS.contains(&method.as_str())) {
            return Err(format!(
                "`rules` has `{}`, which is not methods and a path, such as \"GET,POST /pets/[^/]+\"",
                crate::text::visible(&text)
            ));
        }
        let path = Pattern::new(path.trim().to_owned()).map_err(|problem| format!("`rules` {problem}"))?;
        Ok(Rule { methods, path, approval: keys.word("approval", &Approval::WORDS)? })
    };
    keys.or_default::<Vec<toml::Value>>("rules")?.into_iter().map(rule).collect()
}

fn allowed_headers(keys: &mut Keys, auth: &Auth) -> Result<Vec<String>, String> {
    let names: Vec<String> = keys.or_default("allowed_headers")?;
    names.iter().map(|name| settable(name, auth).map_err(|problem| keys.problem("allowed_headers", problem))).collect()
}

fn fixed_headers(keys: &mut Keys, auth: &Auth) -> Result<Vec<(String, String)>, String> {
    let fixed: BTreeMap<String, String> = keys.or_default("headers")?;
    let checked = fixed.into_iter().map(|(name, value)| match settable(&name, auth)? {
        name if headers::is_value(&value) => Ok((name, value)),
        name => Err(format!("has control characters in the value of `{name}`")),
    });
    checked.collect::<Result<_, String>>().map_err(|problem| keys.problem("headers", problem))
}

fn settable(name: &str, auth: &Auth) -> Result<String, String> {
    let name = headers::name(name).ok_or("holds something that is not a header's name")?;
    if headers::steers_request(&name) || headers::is_credential(&name, auth.header()) {
        return Err(format!(
            "cannot hold `{name}`: credentials belong in `auth`, and routing is not for a preset to set"
        ));
    }
    Ok(name)
}
