//! How clients write the entry of a remote server. `launch` is the part of an entry that has its URL.

use serde_json::Value;

use super::known::Client;

/// Gemini CLI prefers `httpUrl`, and Windsurf `serverUrl`.
pub const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];
/// Devin has `transport`, and early versions of Cline have `transportType`.
pub const TRANSPORT_KEYS: [&str; 3] = ["type", "transport", "transportType"];
/// Settings by which the client takes a header from a variable or a command.
const HEADER_SOURCES: [&str; 4] = ["bearer_token_env_var", "env_http_headers", "http_headers_helper", "headersHelper"];
/// The settings for OAuth whose names do not start with `oauth`.
const OAUTH_KEYS: [&str; 6] = ["auth", "authProviderType", "oidc", "scopes", "targetAudience", "targetServiceAccount"];
/// Clients' names for Streamable HTTP, in lower case and without `-` and `_`.
const WORDS_FOR_HTTP: [&str; 3] = ["http", "streamablehttp", "remote"];

pub enum Transport {
    StreamableHttp,
    /// The entry does not say, and SSE is or was this client's default.
    PerhapsSse,
    Other,
}

pub fn url_key(launch: &Value) -> Option<&'static str> {
    URL_KEYS.into_iter().find(|key| launch[key].is_string())
}

/// Codex calls the headers `http_headers`.
pub fn headers_key(launch: &Value) -> &'static str {
    if launch.get("http_headers").is_some() { "http_headers" } else { "headers" }
}

/// `address` is the URL without its query.
pub fn transport(client: &Client, launch: &Value, address: &str) -> Transport {
    let words: Vec<&str> = TRANSPORT_KEYS.iter().filter_map(|key| launch[key].as_str()).collect();
    let is_http = |word: &&str| WORDS_FOR_HTTP.contains(&word.to_ascii_lowercase().replace(['-', '_'], "").as_str());
    // Several clients fall back to SSE whatever the entry says, so the usual address of such a server counts too.
    if !words.iter().all(is_http) || address.trim_end_matches('/').ends_with("/sse") {
        Transport::Other
    } else if words.is_empty() && url_key(launch) == Some("url") && client.defaults_to_sse() {
        Transport::PerhapsSse
    } else {
        Transport::StreamableHttp
    }
}

pub fn makes_headers(launch: &Value) -> bool {
    HEADER_SOURCES.iter().any(|key| is_on(&launch[key]))
}

pub fn has_oauth(launch: &Value) -> bool {
    launch.as_object().into_iter().flatten().any(|(key, value)| is_about_oauth(key) && is_on(value))
}

/// Whether a client may refuse a stdio server that has this setting, even if it is empty or switched off.
pub fn is_only_for_remote(key: &str) -> bool {
    URL_KEYS.contains(&key) || HEADER_SOURCES.contains(&key) || is_about_oauth(key)
}

fn is_about_oauth(key: &str) -> bool {
    key.starts_with("oauth") || OAUTH_KEYS.contains(&key)
}

fn is_on(setting: &Value) -> bool {
    match setting {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty() && setting["enabled"] != false,
        _ => true,
    }
}
