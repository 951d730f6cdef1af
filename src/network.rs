//! The HTTP client for requests that carry no preset's secret.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// With the proxy and the authorities that the config names, and none from the environment.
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

/// As the vault reads a `ca_file`: each certificate may issue the server's or be the server's own, and no other counts.
pub fn trusting_only(client: reqwest::ClientBuilder, ca_text: &str) -> Result<reqwest::ClientBuilder> {
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(ca_text.as_bytes()).collect::<Result<_, _>>()?;
    let mut roots = RootCertStore::empty();
    for certificate in &certificates {
        roots.add(certificate.clone()).context("`ca_file` has a bad certificate")?;
    }
    #[expect(deprecated, reason = "ring is the provider that the vault uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(client.use_preconfigured_tls(pinning::client(provider, Arc::new(roots), certificates)?.with_no_client_auth()))
}
