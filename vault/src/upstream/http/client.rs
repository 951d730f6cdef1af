//! A preset's pool of HTTP connections, direct or through the configured proxy.

use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Request, Response};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::{self, Client as Pool};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use protocol::config::{HttpTarget, Origin};
use zeroize::Zeroizing;

use crate::catalog::Entry;
use crate::kept::KEPT_UNUSED;
use crate::permit::Permit;
use crate::redact::Secret;
use crate::upstream::tls;

/// For each connection, and so also the most that a reply's headers may take.
const READ_BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(crate) enum Client {
    Direct(Pool<HttpsConnector<HttpConnector>, Full<Bytes>>),
    Proxied(Pool<HttpsConnector<Tunnel<HttpConnector>>, Full<Bytes>>),
}

impl Client {
    pub async fn new(permit: &Permit<'_>, entry: &Entry, target: &HttpTarget, origin: &Origin) -> Result<Self> {
        let network = &permit.standing.keys.settings().network;
        let roots = if origin.https { tls::roots(entry, network)? } else { Arc::new(rustls::RootCertStore::empty()) };
        let identity = match &target.identity {
            Some((chain, key)) => Some((permit.secret(chain).await?, permit.secret(key).await?)),
            None => None,
        };
        let config = tls::config(roots, identity.as_ref().map(|(chain, key)| (&**chain, &**key)))?;
        let https = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http().enable_http1();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut pool = Pool::builder(TokioExecutor::new());
        pool.pool_idle_timeout(KEPT_UNUSED).pool_timer(TokioTimer::new()).http1_max_buf_size(READ_BUFFER_BYTES);
        let Some(proxy) = network.proxy_for(origin) else {
            return Ok(Self::Direct(pool.build(https.wrap_connector(tcp))));
        };
        let mut tunnel = Tunnel::new(proxy.parse()?, tcp);
        if let Some((username, password)) = permit.proxy_login().await? {
            tunnel = tunnel.with_auth(basic(permit, username, &password)?);
        }
        Ok(Self::Proxied(pool.build(https.wrap_connector(tunnel))))
    }

    /// Never follows a redirect, and never sends a request twice.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        let (response, route) = match self {
            Self::Direct(pool) => (pool.request(request).await, "cannot connect"),
            Self::Proxied(pool) => (pool.request(request).await, "cannot connect through the proxy"),
        };
        response.map_err(|error: legacy::Error| {
            let stage = if error.is_connect() { route } else { "no reply, though the request may have arrived" };
            let causes: Vec<String> = anyhow::Error::new(error).chain().skip(1).map(ToString::to_string).collect();
            tls::explain(anyhow::anyhow!("{stage}: {}", causes.join(": ")))
        })
    }
}

pub(super) fn basic(permit: &Permit<'_>, username: &str, password: &Secret) -> Result<HeaderValue> {
    let pair = Zeroizing::new(format!("{username}:{}", password.expose()));
    credential("Basic ", &permit.redact(Secret::found_only_whole(STANDARD.encode(&pair).into())))
}

pub(super) fn credential(prefix: &str, secret: &Secret) -> Result<HeaderValue> {
    let value = HeaderValue::from_bytes(Zeroizing::new([prefix, secret.expose().trim()].concat()).as_bytes());
    let mut value = value.map_err(|_| {
        anyhow::anyhow!("the secret has a line break or a control character, so it cannot go in a header. Store, or have its command print, the key alone")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
