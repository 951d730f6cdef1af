//! Whom a TLS connection trusts. Certificates are always verified.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use policy::Network;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use redact::Secret;

use crate::target::{Trust, certificates};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// A client certificate and its private key, both in PEM form.
pub(crate) struct Identity<'a> {
    pub chain: &'a Secret,
    pub key: &'a Secret,
}

/// The preset's `ca_file` alone, or else the system's authorities and those of `[network]`.
pub(crate) fn roots(trust: &Trust, network: &Network) -> Result<Arc<RootCertStore>> {
    if !trust.authorities.is_empty() {
        return with_added(RootCertStore::empty(), trust.authorities.clone());
    }
    match &network.ca_certificates {
        Some(pem) => with_added(RootCertStore::clone(&SYSTEM_ROOTS), certificates(pem)?),
        None => Ok(SYSTEM_ROOTS.clone()),
    }
}

fn with_added(mut roots: RootCertStore, added: Vec<CertificateDer<'static>>) -> Result<Arc<RootCertStore>> {
    for certificate in added {
        roots.add(certificate).context("`ca_file` has a bad certificate")?;
    }
    Ok(Arc::new(roots))
}

/// A server may also present one of the certificates in the preset's `ca_file` as its own.
pub(crate) fn config(
    roots: Arc<RootCertStore>,
    pinned: &[CertificateDer<'static>],
    identity: Option<Identity<'_>>,
) -> Result<ClientConfig> {
    #[expect(
        deprecated,
        reason = "ring has no post-quantum key exchange, and is the provider that builds with a C compiler alone"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = pinning::client(provider, roots, pinned.to_vec())?;
    let Some(Identity { chain, key }) = identity else { return Ok(builder.with_no_client_auth()) };
    let chain = certificates(chain.expose()).ok().context("`client_cert_secret` holds no certificate in PEM form")?;
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes())
        .ok()
        .context("there is no unencrypted private key in PEM form in `client_key_secret` or, without it, in `client_cert_secret`")?;
    builder
        .with_client_auth_cert(chain, key)
        .context("the client certificate must be X.509 version 3, and go with its private key")
}

/// Adds the fix to a failed handshake.
pub(crate) fn explain(error: anyhow::Error) -> anyhow::Error {
    const UNTRUSTED: &str = "The server's TLS certificate is not trusted.";
    const PIN_IT: &str = "Copy that certificate from the server, or that of the private authority that issued it, and run \
        `mcp-warden preset set NAME ca_file FILE`. If `ca_file` has an earlier one, replace it and run `mcp-warden preset confirm`";
    let text = format!("{error:#}");
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let (cause, fix) = if has(&["CaUsedAsEndEntity", "UnknownIssuer", "BadSignature"]) {
        (UNTRUSTED, PIN_IT)
    } else if has(&["certificate expired", "certificate not valid yet"]) {
        (
            "The server's TLS certificate is outside its dates.",
            "Check this machine's clock, or renew the certificate, and its copy in `ca_file` if there is one",
        )
    } else if has(&["UnsupportedCertVersion"]) {
        (
            "The server's TLS certificate is X.509 version 1, which names no host and cannot be checked.",
            "Make another with `openssl req -x509 -addext subjectAltName=DNS:HOST`. A database can also be reached \
             through SSH, with `via` and `tls = false`",
        )
    } else if has(&["not valid for any names"]) {
        (
            "The server's TLS certificate names no host, as the one that MySQL makes for itself does not.",
            "Add the preset's host to its subjectAltName, or name that very certificate in `ca_file`. A database can also be \
             reached through SSH, with `via` and `tls = false`",
        )
    } else if has(&["NotValidForName", "not valid for name"]) {
        (
            "The server's TLS certificate is for another name.",
            "Use that name in the preset, or add this one to the certificate's subjectAltName",
        )
    } else if has(&["alert: CertificateRequired", "alert: UnknownCA", "alert: BadCertificate"]) {
        ("The server wants a client certificate that it trusts.", "An HTTP preset names one in `client_cert_secret`")
    } else if has(&["InvalidContentType"]) {
        ("The server does not speak TLS there.", "Check the scheme and the port")
    } else {
        return error;
    };
    anyhow::anyhow!("{text}. {cause} {fix}")
}
