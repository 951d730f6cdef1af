//! Whom a TLS connection trusts. Certificates are always verified.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use protocol::config::Network;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::catalog::{Entry, certificates};
use crate::redact::Secret;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// The preset's `ca_file` alone, or else the system's authorities and those of `[network]`.
pub(super) fn roots(entry: &Entry, network: &Network) -> Result<Arc<RootCertStore>> {
    let (mut roots, added) = match &network.ca_certificates {
        _ if !entry.authorities.is_empty() => (RootCertStore::empty(), entry.authorities.clone()),
        Some(pem) => (RootCertStore::clone(&SYSTEM_ROOTS), certificates(pem)?),
        None => return Ok(SYSTEM_ROOTS.clone()),
    };
    added.into_iter().try_for_each(|certificate| roots.add(certificate)).context("`ca_file` has a bad certificate")?;
    Ok(Arc::new(roots))
}

pub(super) fn config(roots: Arc<RootCertStore>, identity: Option<(&Secret, &Secret)>) -> Result<ClientConfig> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the provider that builds with a C compiler alone"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some((chain, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(chain.expose()).ok().context("`client_cert_secret` holds no certificate in PEM form")?;
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes())
        .ok()
        .context("`client_key_secret` holds no unencrypted private key in PEM form")?;
    builder.with_client_auth_cert(chain, key).context("the client certificate and its private key do not go together")
}

/// Adds the cure to a failure to verify a certificate.
pub(super) fn explain(error: anyhow::Error) -> anyhow::Error {
    let cure = match format!("{error:#}") {
        text if text.contains("CaUsedAsEndEntity") => "Give the server a certificate of its own, without CA:TRUE",
        text if text.contains("UnknownIssuer") => {
            "If a private authority issued it, name that authority's certificate in `ca_file`"
        }
        _ => return error,
    };
    anyhow::anyhow!("{error:#}. The server's TLS certificate is not trusted. {cure}")
}
