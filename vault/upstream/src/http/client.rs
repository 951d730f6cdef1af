//! A preset's pool of HTTP connections, direct or through the configured proxy.

use std::error::Error;
use std::sync::Arc;

use anyhow::Result;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::{self, Client as Pool};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use policy::{HttpDestination, Network, Origin};
use protocol::failure::Failure;

use super::credential;
use crate::cache::LONGEST_UNUSED;
use crate::call::Call;
use crate::secrets::Secrets;
use crate::target::Trust;
use crate::tls::{self, Identity};

pub(super) const OUR_NAME: &str = concat!("mcp-warden/", env!("CARGO_PKG_VERSION"));
/// Each connection's buffer, and so also the most that a reply's headers may take.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub(super) type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

pub(super) fn whole_body(bytes: &[u8]) -> Body {
    Full::new(Bytes::copy_from_slice(bytes)).map_err(Into::into).boxed_unsync()
}

/// Why a request got no reply.
pub(super) struct SendError {
    failure: Failure,
    /// The connection ended after the request was handed to it, and before any reply.
    pub is_connection_lost: bool,
}

impl From<SendError> for anyhow::Error {
    fn from(error: SendError) -> Self {
        error.failure.into()
    }
}

pub(super) enum Client {
    Direct(Pool<HttpsConnector<HttpConnector>, Body>),
    Proxied(Pool<HttpsConnector<Tunnel<HttpConnector>>, Body>),
}

impl Client {
    /// `origin` is the destination's own, or that of its token's issuer.
    pub fn new(call: &Call<'_>, destination: &HttpDestination, origin: &Origin) -> Result<Self> {
        Self::trusting(call.target.trust, call.network, call.secrets, destination, origin)
    }

    pub fn trusting(
        trust: &Trust,
        network: &Network,
        secrets: &Secrets,
        destination: &HttpDestination,
        origin: &Origin,
    ) -> Result<Self> {
        let mut roots = Arc::new(rustls::RootCertStore::empty());
        let mut pinned: &[_] = &[];
        if origin.https {
            roots = tls::roots(trust, network)?;
            pinned = &trust.authorities;
        }
        let mut identity = None;
        if let Some(certificate) = &destination.client_certificate {
            let chain = secrets.get(&certificate.chain_secret)?;
            identity = Some(Identity { chain, key: secrets.get(&certificate.key_secret)? });
        }
        let config = tls::config(roots, pinned, identity)?;
        let https = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http().enable_http1();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut pool = Pool::builder(TokioExecutor::new());
        pool.pool_idle_timeout(LONGEST_UNUSED).pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER_BYTES);
        let Some(proxy) = network.proxy_for(origin) else {
            return Ok(Self::Direct(pool.build(https.wrap_connector(tcp))));
        };
        let mut tunnel = Tunnel::new(proxy.parse()?, tcp);
        if let Some(login) = &network.proxy_auth {
            let password = secrets.get(&login.secret)?;
            tunnel = tunnel.with_auth(credential::basic(secrets, &login.username, password)?);
        }
        Ok(Self::Proxied(pool.build(https.wrap_connector(tunnel))))
    }

    /// Never follows a redirect, and never sends a request twice.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, SendError> {
        let (response, cannot_connect) = match self {
            Self::Direct(pool) => (pool.request(request).await, "cannot connect"),
            Self::Proxied(pool) => (pool.request(request).await, "cannot connect through the proxy"),
        };
        response.map_err(|error| SendError::new(&error, cannot_connect))
    }
}

impl SendError {
    /// `cannot_connect` starts the message if no connection was made.
    fn new(error: &legacy::Error, cannot_connect: &str) -> Self {
        let causes: Vec<String> = anyhow::Chain::new(error).skip(1).map(ToString::to_string).collect();
        let causes = causes.join(": ");
        if error.is_connect() {
            let failure = tls::handshake_failure(format!("{cannot_connect}: {causes}"), error);
            return Self { failure, is_connection_lost: false };
        }
        let http_error = error.source().and_then(|cause| cause.downcast_ref::<hyper::Error>());
        Self {
            failure: tls::connection_failure(format!("no reply, though the request may have arrived: {causes}"), error),
            is_connection_lost: http_error.is_some_and(|http_error| !http_error.is_parse()),
        }
    }
}
