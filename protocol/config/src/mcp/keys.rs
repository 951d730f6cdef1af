//! The keys of a `[[server]]` that guard it, and the keys that say where a remote server is.

use std::collections::BTreeMap;
use std::time::Duration;

use policy::{
    Approval, HttpDestination, LOGIN_SECRET, LoginSettings, McpDestination, McpRules, Origin, Remote, Scheme,
    ToolPattern,
};

use crate::http::auth;
use crate::http::keys::read_fixed_headers;
use crate::table::TableReader;

pub(crate) const KEYS: &[&str] = &[
    "approval",
    "approval_window_seconds",
    "rate_limit",
    "audit_detail",
    "timeout_seconds",
    "allowed_tools",
    "denied_tools",
    "tool_approvals",
    "allow_sampling",
    "allow_elicitation",
    "url",
    "auth",
    "headers",
    "ca_file",
];
const DEFAULT_SILENCE_LIMIT: Duration = Duration::from_secs(600);

fn read_auth(table: &mut TableReader, name: &str, base_url: &str) -> Result<(Scheme, Option<LoginSettings>), String> {
    let Some(auth) = table.table("auth")? else { return Ok((Scheme::None, None)) };
    let mut auth = auth.with_own_secrets(&format!("{name}/"));
    if !auth.has_word("type", "oauth") {
        return Ok((auth::read(auth, base_url)?, None));
    }
    auth.only(&["type", "client_id", "client_secret", "scopes", "issuer", "resource"])?;
    let login = LoginSettings {
        client_id: auth.optional("client_id")?,
        client_secret: auth.optional_secret("client_secret")?,
        scopes: auth.or_default("scopes")?,
        issuer: auth.optional::<String>("issuer")?.map(|issuer| issuer.trim().to_owned()),
        resource: auth.optional::<String>("resource")?.map(|resource| resource.trim().to_owned()),
    };
    if let Some(issuer) = &login.issuer {
        Origin::of(issuer).map_err(|problem| auth.problem("issuer", problem))?;
    }
    // With no resource, the scopes alone say where a token is good, so the server must not choose them.
    if login.resource.as_deref() == Some("") && login.scopes.is_empty() {
        return Err(auth.problem("resource", "can be empty only with `scopes`"));
    }
    if login.client_secret.is_some() && login.client_id.is_none() {
        return Err(auth.problem("client_secret", "needs `client_id`"));
    }
    let secret = format!("{name}{LOGIN_SECRET}");
    Ok((Scheme::Login { secret }, Some(login)))
}

/// `name` is the stored name of the server's rules, with which the names of its secrets start.
pub(crate) fn read_destination(table: &mut TableReader, name: &str) -> Result<McpDestination, String> {
    let Some(url) = table.optional::<String>("url")? else {
        return match ["auth", "headers", "ca_file"].into_iter().find(|key| table.has(key)) {
            Some(key) => Err(table.problem(key, "needs `url`")),
            None => Ok(McpDestination::Local),
        };
    };
    let url = url.trim().to_owned();
    let (address, query) = url.split_once('?').unwrap_or((&url, ""));
    let origin = Origin::of(address).map_err(|problem| table.problem("url", problem))?;
    if url.contains('#') || url.parse::<http::Uri>().is_err() {
        return Err(table.problem("url", "must be a URL such as https://mcp.example.com/mcp"));
    }
    let base_url = address.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let (auth, login) = read_auth(table, name, &base_url)?;
    Ok(McpDestination::Remote(Box::new(Remote {
        path: address[base_url.len()..].to_owned(),
        query: query.to_owned(),
        headers: read_fixed_headers(table, &auth)?,
        http: HttpDestination { base_url, origin, auth, client_certificate: None, redirect_hosts: Vec::new() },
        url,
        login,
    })))
}

pub(crate) fn read_rules(table: &mut TableReader, destination: &McpDestination) -> Result<McpRules, String> {
    let mut approvals = Vec::new();
    for (source, word) in table.or_default::<BTreeMap<String, String>>("tool_approvals")? {
        let approval = Approval::WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
        let (_, approval) =
            approval.ok_or_else(|| table.problem("tool_approvals", "may hold only auto, prompt or deny"))?;
        approvals
            .push((ToolPattern::new(source).map_err(|problem| table.problem("tool_approvals", problem))?, *approval));
    }
    Ok(McpRules {
        allowed: read_patterns(table, "allowed_tools")?,
        denied: read_patterns(table, "denied_tools")?.unwrap_or_default(),
        approvals,
        allows_sampling: table.or_default("allow_sampling")?,
        allows_elicitation: table.or_default("allow_elicitation")?,
        is_remote: destination.remote().is_some(),
        silence_limit: table.peek_number("timeout_seconds").map_or(DEFAULT_SILENCE_LIMIT, Duration::from_secs),
    })
}

fn read_patterns(table: &mut TableReader, key: &str) -> Result<Option<Vec<ToolPattern>>, String> {
    let Some(sources) = table.optional::<Vec<String>>(key)? else { return Ok(None) };
    let patterns: Result<Vec<ToolPattern>, String> = sources.into_iter().map(ToolPattern::new).collect();
    patterns.map(Some).map_err(|problem| table.problem(key, problem))
}
