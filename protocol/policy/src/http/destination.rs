//! The API that an HTTP preset calls, and the credentials that it sends there.

use super::auth::Scheme;
use super::redirects;
use crate::origin::Origin;

#[derive(Debug, Clone)]
pub struct HttpDestination {
    /// The URL without a final slash.
    pub base_url: String,
    pub origin: Origin,
    pub auth: Scheme,
    pub client_certificate: Option<ClientCertificate>,
    /// Where a redirect is followed, with no credential. A host may have wildcards.
    pub redirect_hosts: Vec<Origin>,
}

/// The secrets that hold a client certificate and its key, which may be one and the same.
#[derive(Debug, Clone)]
pub struct ClientCertificate {
    pub chain_secret: String,
    pub key_secret: String,
}

impl HttpDestination {
    pub(crate) fn secrets(&self) -> Vec<&str> {
        let mut names = self.auth.secrets();
        if let Some(certificate) = &self.client_certificate {
            names.extend([certificate.chain_secret.as_str(), &certificate.key_secret]);
        }
        names.dedup();
        names
    }

    /// The API's origin, the origin of its tokens' issuer, and the origins to which redirects are followed.
    pub(crate) fn origins(&self) -> Vec<&Origin> {
        let mut origins = vec![&self.origin];
        origins.extend(self.auth.issuer().map(|issuer| &issuer.origin));
        origins.extend(&self.redirect_hosts);
        origins
    }

    /// Where `url` leads, if the preset follows a redirect there.
    pub fn redirect_origin(&self, url: &str) -> Option<Origin> {
        redirects::origin_if_named(&self.redirect_hosts, url)
    }
}
