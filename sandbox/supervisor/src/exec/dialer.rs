//! Connections for requests that carry no key: direct, or through the user's own proxy. The broker gets each as it is.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use channel::{Receiver, Sender};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use plan::Environment;
use protocol::exec::{ConfiguredProxy, Dial, Endpoint, FromProxy, Route, ToProxy};
use sandbox::descriptors::send_with_byte;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tower_service::Service;

pub struct Dialer {
    pub to_broker: Sender<ToProxy>,
    /// The socket on which the broker gets its connections. It must not block: the broker empties it only as it gets frames, which this same thread writes.
    pub connections: tokio::net::UnixStream,
    /// `None` under `--only-presets`, when not even a broker that was taken over gets a connection.
    pub routes: Option<Routes>,
}

pub struct Routes {
    /// What the user's own proxy variables say.
    of_environment: Matcher,
    of_config: Vec<Proxied>,
}

/// A preset's host, and the proxy in `[network]` through which its requests go.
pub struct Proxied {
    pub endpoint: Endpoint,
    pub proxy: ConfiguredProxy,
}

impl Dialer {
    pub async fn serve(self, mut broker: Receiver<FromProxy>) {
        let dialer = Arc::new(self);
        let mut dialing: HashMap<u64, AbortHandle> = HashMap::new();
        while let Ok(Some(message)) = broker.receive().await {
            dialing.retain(|_, task| !task.is_finished());
            match message {
                FromProxy::Dial(dial) => {
                    dialing.insert(dial.id, tokio::spawn(dialer.clone().answer(dial)).abort_handle());
                }
                FromProxy::Cancel { id } => dialing.remove(&id).iter().for_each(AbortHandle::abort),
                FromProxy::Ready => return,
            }
        }
    }

    async fn answer(self: Arc<Self>, Dial { id, to }: Dial) {
        let result = self.hand_over(&to).await.map_err(|error| format!("{error:#}"));
        // With no wait in between, so that connections and their frames arrive in the same order.
        let _ = self.to_broker.send(&ToProxy::Dialed { id, result });
    }

    async fn hand_over(&self, to: &Endpoint) -> Result<Route> {
        let (stream, route) = self.routes.as_ref().context("this run has --only-presets")?.connect(to).await?;
        let stream = [stream.into_std()?.into()];
        self.connections.async_io(Interest::WRITABLE, || send_with_byte(&self.connections, 0, &stream)).await?;
        Ok(route)
    }
}

impl Routes {
    pub fn of(environment: &Environment, of_config: Vec<Proxied>) -> Self {
        let value = |name| environment.in_either_case(name).to_owned();
        let proxies = Matcher::builder().all(value("all_proxy")).http(value("http_proxy")).https(value("https_proxy"));
        Self { of_environment: proxies.no(value("no_proxy")).build(), of_config }
    }

    async fn connect(&self, to: &Endpoint) -> Result<(TcpStream, Route)> {
        let url: Uri = to.url().parse()?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let of_environment = self.of_environment.intercept(&url);
        if let Some(proxied) = self.of_config.iter().find(|proxied| proxied.endpoint == *to)
            && !(proxied.proxy.needs_login && of_environment.is_some())
        {
            let stream = call(Tunnel::new(proxied.proxy.url.parse()?, tcp), url).await.context(
                if proxied.proxy.needs_login {
                    "through `network.proxy`, whose login is only for requests with a key. For others, set HTTPS_PROXY"
                } else {
                    "through `network.proxy`"
                },
            )?;
            return Ok((stream, Route::Host));
        }
        let Some(proxy) = of_environment else { return Ok((call(tcp, url).await?, Route::Host)) };
        let connected = match proxy.uri().scheme_str() {
            Some("http") if !to.https => {
                let authorization = proxy.basic_auth().and_then(|value| Some(value.to_str().ok()?.to_owned().into()));
                call(tcp, proxy.uri().clone()).await.map(|stream| (stream, Route::Proxy { authorization }))
            }
            Some("http") => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(authorization) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(authorization.clone());
                }
                call(tunnel, url).await.map(|stream| (stream, Route::Host))
            }
            Some(scheme @ ("socks5" | "socks5h")) => {
                let mut socks = SocksV5::new(proxy.uri().clone(), tcp).local_dns(scheme == "socks5");
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.to_owned(), password.to_owned());
                }
                call(socks, url).await.map(|stream| (stream, Route::Host))
            }
            _ => bail!("the proxy in your environment must start with http://, socks5:// or socks5h://"),
        };
        connected.context("through the proxy in your environment")
    }
}

async fn call<S>(mut connector: S, url: Uri) -> Result<TcpStream>
where
    S: Service<Uri, Response = TokioIo<TcpStream>, Error: std::error::Error + Send + Sync + 'static>,
{
    poll_fn(|context| connector.poll_ready(context)).await?;
    Ok(connector.call(url).await?.into_inner())
}
