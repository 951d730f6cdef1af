//! Whom a TLS connection trusts. Certificates are always verified.

use std::error::Error;
use std::io;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use policy::Network;
use protocol::failure::{Code, Failure};
use redact::Secret;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig, InvalidMessage, RootCertStore};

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

/// The trusted authorities: the preset's `ca_file` alone, or else the system's authorities and those of `[network]`.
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
        roots.add(certificate).context(Failure::new(Code::TlsFailed, "`ca_file` has a bad certificate"))?;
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
    let chain = certificates(chain.expose())
        .map_err(|_| Failure::new(Code::TlsFailed, "`client_cert_secret` holds no certificate in PEM form"))?;
    let key = PrivateKeyDer::from_pem_slice(key.expose().as_bytes()).map_err(|_| {
        let reason = "there is no unencrypted private key in PEM form in `client_key_secret` or, without it, in \
                      `client_cert_secret`";
        Failure::new(Code::UnusableSecret, reason)
    })?;
    let reason = "the client certificate must be X.509 version 3, and go with its private key";
    builder.with_client_auth_cert(chain, key).context(Failure::new(Code::UnusableSecret, reason))
}

/// The failure of a connection that `error` has ended. If TLS is the cause, it gets a code, and `message` gets the fix.
pub(crate) fn connection_failure(message: String, error: &(dyn Error + 'static)) -> Failure {
    let Some(tls_error) = find_cause::<rustls::Error>(error) else { return Failure::fault(message) };
    let (code, advice) = match tls_error {
        rustls::Error::InvalidCertificate(problem) => (Code::UntrustedHost, advice_on_certificate(problem)),
        other => (Code::TlsFailed, advice_on_protocol(other)),
    };
    match advice {
        Some(advice) => Failure::new(code, format!("{message}. {advice}")),
        None => Failure::new(code, message),
    }
}

/// As [`connection_failure`], during the handshake. A server that does not want TLS often just closes the connection.
pub(crate) fn handshake_failure(message: String, error: &(dyn Error + 'static)) -> Failure {
    let was_closed = causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::UnexpectedEof);
    if was_closed { Failure::new(Code::TlsFailed, message) } else { connection_failure(message, error) }
}

fn advice_on_certificate(problem: &CertificateError) -> Option<&'static str> {
    const UNTRUSTED: &str = "The server's TLS certificate is not trusted. Copy that certificate from the server, or that of \
        the private authority that issued it, and run `mcp-warden preset set NAME ca_file FILE`. If `ca_file` has an earlier \
        one, replace it and run `mcp-warden preset confirm`";
    const OUTSIDE_ITS_DATES: &str = "The server's TLS certificate is outside its dates. Check this machine's clock, or renew \
        the certificate, and its copy in `ca_file` if there is one";
    const VERSION_1: &str = "The server's TLS certificate is X.509 version 1, which names no host and cannot be checked. Make \
        another with `openssl req -x509 -addext subjectAltName=DNS:HOST`. A database can also be reached through SSH, with \
        `via` and `tls = false`";
    const NAMES_NO_HOST: &str = "The server's TLS certificate names no host, as the one that MySQL makes for itself does not. \
        Add the preset's host to its subjectAltName, or name that very certificate in `ca_file`. A database can also be \
        reached through SSH, with `via` and `tls = false`";
    const NAMES_ANOTHER_HOST: &str = "The server's TLS certificate is for another name. Use that name in the preset, or add \
        this one to the certificate's subjectAltName";
    match problem {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => Some(UNTRUSTED),
        CertificateError::ExpiredContext { .. } | CertificateError::NotValidYetContext { .. } => {
            Some(OUTSIDE_ITS_DATES)
        }
        CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => Some(NAMES_NO_HOST),
        CertificateError::NotValidForNameContext { .. } | CertificateError::NotValidForName => Some(NAMES_ANOTHER_HOST),
        // rustls has no variants of its own for these errors of its verifier.
        CertificateError::Other(other) => match other.0.downcast_ref::<webpki::Error>()? {
            webpki::Error::CaUsedAsEndEntity => Some(UNTRUSTED),
            webpki::Error::UnsupportedCertVersion => Some(VERSION_1),
            _ => None,
        },
        _ => None,
    }
}

fn advice_on_protocol(error: &rustls::Error) -> Option<&'static str> {
    match error {
        rustls::Error::AlertReceived(
            AlertDescription::CertificateRequired | AlertDescription::UnknownCA | AlertDescription::BadCertificate,
        ) => Some(
            "The server wants a client certificate that it trusts. An HTTP preset names one in `client_cert_secret`",
        ),
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => {
            Some("The server does not speak TLS there. Check the scheme and the port")
        }
        _ => None,
    }
}

fn find_cause<'a, T: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a T> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

/// `error` and all that lies under it. The `source` of an `io::Error` or of an `Arc` skips the error that it wraps.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| -> Option<&'a (dyn Error + 'static)> {
        if let Some(io_error) = error.downcast_ref::<io::Error>() {
            Some(io_error.get_ref()?)
        } else if let Some(shared) = error.downcast_ref::<Arc<dyn Error + Send + Sync>>() {
            Some(&**shared)
        } else {
            error.source()
        }
    })
}

#[cfg(test)]
mod tests {
    use rustls::OtherError;
    use rustls::pki_types::UnixTime;

    use super::*;

    #[test]
    fn a_tls_error_gives_its_code_and_advice_however_it_is_wrapped() {
        let certificate = rustls::Error::InvalidCertificate;
        let of_verifier = |error: webpki::Error| certificate(CertificateError::Other(OtherError(Arc::new(error))));
        let valid_for = |presented| {
            certificate(CertificateError::NotValidForNameContext { expected: "db.test".try_into().unwrap(), presented })
        };
        let expired = CertificateError::ExpiredContext { time: UnixTime::now(), not_after: UnixTime::now() };
        for (error, code, advice) in [
            (certificate(CertificateError::UnknownIssuer), Code::UntrustedHost, Some("is not trusted")),
            (certificate(CertificateError::BadSignature), Code::UntrustedHost, Some("is not trusted")),
            (of_verifier(webpki::Error::CaUsedAsEndEntity), Code::UntrustedHost, Some("is not trusted")),
            (of_verifier(webpki::Error::UnsupportedCertVersion), Code::UntrustedHost, Some("X.509 version 1")),
            (certificate(expired), Code::UntrustedHost, Some("outside its dates")),
            (valid_for(Vec::new()), Code::UntrustedHost, Some("names no host")),
            (valid_for(vec!["UnknownIssuer.test".to_owned()]), Code::UntrustedHost, Some("for another name")),
            (certificate(CertificateError::Revoked), Code::UntrustedHost, None),
            (rustls::Error::AlertReceived(AlertDescription::UnknownCA), Code::TlsFailed, Some("a client certificate")),
            (InvalidMessage::InvalidContentType.into(), Code::TlsFailed, Some("does not speak TLS")),
            (rustls::Error::AlertReceived(AlertDescription::HandshakeFailure), Code::TlsFailed, None),
        ] {
            let from_stream = || io::Error::new(io::ErrorKind::InvalidData, error.clone());
            let wrapped: [Box<dyn Error>; 3] = [
                from_stream().into(),
                io::Error::other(from_stream()).into(),
                redis::RedisError::from(from_stream()).into(),
            ];
            for wrapped in wrapped {
                let failure = connection_failure("failed".to_owned(), wrapped.as_ref());
                assert_eq!(failure.code, code, "{error}");
                assert!(
                    advice.map_or(failure.reason == "failed", |advice| failure.reason.contains(advice)),
                    "{failure}"
                );
            }
        }
    }

    #[test]
    fn the_words_of_another_error_are_not_taken_for_tls() {
        let failure = handshake_failure("failed".to_owned(), &io::Error::other("certificate expired: UnknownIssuer"));
        assert_eq!((failure.code, failure.reason.as_str()), (Code::Fault, "failed"));
    }

    #[test]
    fn a_closed_connection_is_a_failure_of_tls_only_during_the_handshake() {
        let closed = io::Error::other(io::Error::from(io::ErrorKind::UnexpectedEof));
        assert_eq!(handshake_failure(String::new(), &closed).code, Code::TlsFailed);
        assert_eq!(connection_failure(String::new(), &closed).code, Code::Fault);
    }
}
