//! The HTTP client that fetches a description.

use anyhow::{Context, Result};

/// Uses the proxy and the certificate authorities that the config names, and no proxy from the environment.
pub fn http_client(proxy: Option<&str>, extra_roots: Option<&str>) -> Result<reqwest::ClientBuilder> {
    let mut client = reqwest::Client::builder().no_proxy();
    if let Some(proxy) = proxy {
        client = client.proxy(reqwest::Proxy::all(proxy).ok().context("the proxy's URL cannot be used")?);
    }
    let roots = reqwest::Certificate::from_pem_bundle(extra_roots.unwrap_or_default().as_bytes())?;
    for root in roots {
        client = client.add_root_certificate(root);
    }
    Ok(client)
}
