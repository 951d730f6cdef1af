//! Getting an API description from a file or a URL.

use std::time::Duration;

use admin::{Catalog, Home};
use anyhow::{Context, Result, ensure};
use clients::document::{self, Format};
use policy::Origin;
use serde_json::Value;

const MOST_BYTES: usize = 50 << 20;

pub fn is_url(source: &str) -> bool {
    source.starts_with("https://") || source.starts_with("http://")
}

pub fn load(source: &str, home: &Home) -> Result<Value> {
    let text = if is_url(source) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(fetch(source, home))?
    } else {
        textfile::read(source.as_ref())?.with_context(|| format!("there is no file {source}"))?
    };
    ensure!(text.len() <= MOST_BYTES, "the description is over the limit of 50 MB");
    // JSON may begin with a comment, and so with a slash.
    let format = if text.trim_start().starts_with(['{', '/']) { Format::Json } else { Format::Yaml };
    document::parse(&text, format).context("cannot read the description")
}

async fn fetch(url: &str, home: &Home) -> Result<String> {
    // The description says where the key will be sent, so it must not be open to tampering.
    let without_query = url.split(['?', '#']).next().unwrap_or(url);
    let origin = Origin::of(without_query).map_err(|problem| anyhow::anyhow!("the URL {problem}"))?;
    let network = Catalog::read(home)?.settings.unwrap_or_default().network;
    let client = super::network::http_client(network.proxy_for(&origin), network.ca_certificates.as_deref())?
        .https_only(origin.https)
        .user_agent("mcp-warden")
        .timeout(Duration::from_secs(120))
        .build()?;

    // The URL may hold a token, so errors leave it out.
    let response = client.get(url).send().await.map_err(reqwest::Error::without_url)?;
    let mut response = response.error_for_status().map_err(reqwest::Error::without_url)?;
    let mut bytes = Vec::new();
    while bytes.len() <= MOST_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend_from_slice(&chunk);
    }
    Ok(textfile::decode(&bytes).lossy())
}
