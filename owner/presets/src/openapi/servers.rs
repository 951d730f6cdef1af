//! Where a description says that its API is served.

use anyhow::{Context, Result, ensure};
use protocol::text::visible;
use serde_json::{Value, json};

use super::description::{members, scalar_text};
use super::load::is_url;

/// The first of the `servers` of a description, a path or an operation, with its variables at their defaults.
pub fn first_server(holder: &Value) -> Option<String> {
    let server = &holder["servers"][0];
    let mut url = server["url"].as_str()?.to_owned();
    for (name, variable) in members(&server["variables"]) {
        if !variable["default"].is_null() {
            url = url.replace(&format!("{{{name}}}"), &scalar_text(&variable["default"]));
        }
    }
    if url.ends_with('/') && url != "/" {
        url.pop();
    }
    Some(url)
}

/// `source` is where the description came from, which a relative server starts from.
pub fn base_url(api: &Value, source: &str) -> Result<String> {
    let mut url = first_server(api).unwrap_or_else(|| swagger_server(api));
    ensure!(!url.contains('{'), "the server's URL has a variable with no default. Give --base-url");
    if !is_url(&url) {
        url = relative_to(source, &url)
            .with_context(|| format!("the description's server is relative ({}). Give --base-url", visible(&url)))?;
    }
    Ok(url.trim_end_matches('/').to_owned())
}

fn swagger_server(api: &Value) -> String {
    let scheme = if api["schemes"] == json!(["http"]) { "http" } else { "https" };
    let path = api["basePath"].as_str().unwrap_or("/");
    match api["host"].as_str() {
        Some(host) => format!("{scheme}://{host}{path}"),
        None => path.to_owned(),
    }
}

fn relative_to(source: &str, relative: &str) -> Option<String> {
    if !is_url(source) {
        return None;
    }
    let joined = reqwest::Url::parse(source).ok()?.join(relative).ok()?;
    Some(joined.into())
}
