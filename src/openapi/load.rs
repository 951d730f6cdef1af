//! Getting an API description from a file or a URL.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use protocol::config::Origin;
use serde_json::Value;
use vault::catalog::Catalog;
use vault::home::{Home, read_text};

use crate::clients::document::{self, Format};

const LARGEST: usize = 50 << 20;

pub fn is_url(source: &str) -> bool {
    source.starts_with("https://") || source.starts_with("http://")
}

pub fn load(source: &str, home: &Home) -> Result<Value> {
    let text = match is_url(source) {
        true => tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(fetch(source, home))?,
        false => read_text(source.as_ref())?.with_context(|| format!("there is no file {source}"))?,
    };
    ensure!(text.len() <= LARGEST, "the description is over the limit of 50 MB");
    document::parse(&text, if text.trim_start().starts_with(['{', '/']) { Format::Json } else { Format::Yaml })
        .context("cannot read the description")
}

async fn fetch(url: &str, home: &Home) -> Result<String> {
    // The description says where the key will be sent, so it must not be open to tampering.
    let origin = Origin::of(url.split(['?', '#']).next().unwrap_or(url))
        .map_err(|problem| anyhow::anyhow!("the URL {problem}"))?;
    let network = Catalog::read(home)?.settings.unwrap_or_default().network;
    let client = crate::network::http_client(network.proxy_for(&origin), network.ca_certificates.as_deref())?
        .https_only(origin.https);
    let client = client.user_agent("mcp-warden").timeout(Duration::from_secs(120)).build()?;
    let (mut response, mut bytes) = (
        client
            .get(url)
            .send()
            .await
            .and_then(|response| response.error_for_status())
            .map_err(reqwest::Error::without_url)?,
        Vec::new(),
    );
    while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() <= LARGEST) {
        bytes.extend_from_slice(&chunk);
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
