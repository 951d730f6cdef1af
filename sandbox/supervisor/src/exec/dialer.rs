//! Connections for requests that carry no key: direct, or through the user's own proxy. The broker gets each as it is.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::{Ready, poll_fn, ready};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{self, Poll};

use anyhow::{Context, Result, bail};
use channel::{Receiver, Sender};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use plan::Environment;
use plan::hosts::Host;
use protocol::exec::{ConfiguredProxy, Dial, Endpoint, FromProxy, Route, ToProxy};
use protocol::failure::Failure;
use protocol::sandbox_call::Destination;
use sandbox::descriptors::send_with_byte;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tower_service::Service;

use super::handshake::{self, Connected};
use super::hosts::{Hosts, Resolver};

/// What a SOCKS proxy's URL with no port means.
pub const SOCKS_PORT: u16 = 1080;

pub struct Dialer {
    pub to_broker: Sender<ToProxy>,
    /// The socket on which the broker gets its connections. It must not block: the broker empties it only as it gets frames, which this same thread writes.
    pub connections: tokio::net::UnixStream,
    pub routes: Routes,
}

pub struct Routes {
    /// What the user's own proxy variables say.
    of_environment: Matcher,
    of_config: Vec<Proxied>,
    /// `None` if every host is open. They are judged here, so that not even a broker that was taken over gets round them.
    hosts: Option<Arc<Hosts>>,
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
        let result = self.hand_over(&to).await.map_err(Failure::from);
        // With no wait in between, so that connections and their frames arrive in the same order.
        let _ = self.to_broker.send(&ToProxy::Dialed { id, result });
    }

    async fn hand_over(&self, to: &Endpoint) -> Result<Route> {
        let (stream, route) = self.routes.connect(to).await?;
        let stream = [stream.into_std()?.into()];
        self.connections.async_io(Interest::WRITABLE, || send_with_byte(&self.connections, 0, &stream)).await?;
        Ok(route)
    }
}

impl Routes {
    pub fn of(environment: &Environment, of_config: Vec<Proxied>, hosts: Option<Arc<Hosts>>) -> Self {
        let value = |name| environment.in_either_case(name).to_owned();
        let proxies = Matcher::builder().all(value("all_proxy")).http(value("http_proxy")).https(value("https_proxy"));
        Self { of_environment: proxies.no(value("no_proxy")).build(), of_config, hosts }
    }

    async fn connect(&self, to: &Endpoint) -> Result<(TcpStream, Route)> {
        let way = self.way_to(to);
        let Some(hosts) = &self.hosts else { return way.connect(to, None).await };
        let destination = Destination { host: to.host.clone(), port: to.port };
        let addresses = hosts.permit(&destination, way.resolver()).await?;
        let (is_direct, is_of_environment) = (matches!(way, Way::Direct), matches!(way, Way::OfEnvironment(_)));
        let connected = way.connect(to, Some(addresses)).await;
        if is_of_environment && let Err(error) = &connected {
            hosts.outcomes.failed_at_proxy(&destination, error);
        }
        let (stream, route) = connected?;
        let address = stream.peer_addr().ok().filter(|_| is_direct).map(|peer| peer.ip());
        hosts.outcomes.connected(&destination, address);
        Ok((stream, route))
    }

    /// Whether the owner's proxy may know a name that this machine cannot look up.
    pub fn leaves_lookup_to_proxy(&self, name: &str) -> bool {
        [true, false].iter().any(|https| self.way_to(&Endpoint::new(*https, name, None)).resolver() == Resolver::Proxy)
    }

    fn way_to(&self, to: &Endpoint) -> Way<'_> {
        // Where hosts are judged, programs have no NO_PROXY. To a proxy, loopback is its own machine.
        let is_our_loopback = self.hosts.is_some() && to.host.parse().is_ok_and(|host: Host| host.is_loopback());
        let of_environment =
            to.url().parse().ok().and_then(|url| self.of_environment.intercept(&url)).filter(|_| !is_our_loopback);
        match (self.of_config.iter().find(|proxied| proxied.endpoint == *to), of_environment) {
            (Some(proxied), None) => Way::OfConfig(&proxied.proxy),
            (Some(proxied), Some(_)) if !proxied.proxy.needs_login => Way::OfConfig(&proxied.proxy),
            (_, Some(proxy)) => Way::OfEnvironment(Box::new(proxy)),
            (None, None) => Way::Direct,
        }
    }
}

enum Way<'a> {
    Direct,
    OfConfig(&'a ConfiguredProxy),
    OfEnvironment(Box<Intercept>),
}

impl Way<'_> {
    fn resolver(&self) -> Resolver {
        match self {
            Self::Direct => Resolver::ThisMachine,
            Self::OfEnvironment(proxy) if proxy.uri().scheme_str() == Some("socks5") => Resolver::ThisMachine,
            Self::OfConfig(_) | Self::OfEnvironment(_) => Resolver::Proxy,
        }
    }

    /// With `judged` addresses, this machine does not look the host up again.
    async fn connect(self, to: &Endpoint, judged: Option<Vec<IpAddr>>) -> Result<(TcpStream, Route)> {
        let url: Uri = to.url().parse()?;
        let tcp = configured(HttpConnector::new());
        match (self, judged) {
            (Self::Direct, None) => Ok((call(tcp, url).await?, Route::Host)),
            (Self::Direct, Some(addresses)) => {
                let tcp = configured(HttpConnector::new_with_resolver(Judged(addresses)));
                // The connector reads an address in a URL by itself, so the URL has none.
                Ok((call(tcp, format!("tcp://judged:{}", to.port).parse()?).await?, Route::Host))
            }
            (Self::OfConfig(proxy), _) => {
                let stream = tunnel(proxy.url.parse()?, None, tcp, url).await.context(if proxy.needs_login {
                    "through `network.proxy`, whose login is only for requests with a key. For others, set HTTPS_PROXY"
                } else {
                    "through `network.proxy`"
                })?;
                Ok((stream, Route::Host))
            }
            (Self::OfEnvironment(proxy), judged) => {
                let connected = through(&proxy, tcp, to, judged.unwrap_or_default().first()).await;
                connected.context("through the proxy in your environment")
            }
        }
    }
}

async fn through(
    proxy: &Intercept,
    tcp: HttpConnector,
    to: &Endpoint,
    judged: Option<&IpAddr>,
) -> Result<(TcpStream, Route)> {
    let mut url: Uri = to.url().parse()?;
    match proxy.uri().scheme_str() {
        Some("http") if !to.https => {
            let authorization = proxy.basic_auth().and_then(|value| Some(value.to_str().ok()?.to_owned().into()));
            Ok((call(tcp, proxy.uri().clone()).await?, Route::Proxy { authorization }))
        }
        Some("http") => Ok((tunnel(proxy.uri().clone(), proxy.basic_auth(), tcp, url).await?, Route::Host)),
        Some(scheme @ ("socks5" | "socks5h")) => {
            let is_resolved_here = scheme == "socks5";
            if let Some(address) = judged.filter(|_| is_resolved_here) {
                url = format!("tcp://{}", SocketAddr::new(*address, to.port)).parse()?;
            }
            let (host, port) = (proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(SOCKS_PORT));
            let connected = Connected::to(call(tcp, format!("tcp://{host}:{port}").parse()?).await?);
            let mut socks = SocksV5::new(proxy.uri().clone(), connected).local_dns(is_resolved_here);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Ok((handshake::finish(call(socks, url).await?)?, Route::Host))
        }
        _ => bail!("the proxy in your environment must start with http://, socks5:// or socks5h://"),
    }
}

async fn tunnel(proxy: Uri, authorization: Option<&HeaderValue>, tcp: HttpConnector, to: Uri) -> Result<TcpStream> {
    let mut tunnel = Tunnel::new(proxy.clone(), Connected::to(call(tcp, proxy).await?));
    if let Some(authorization) = authorization {
        tunnel = tunnel.with_auth(authorization.clone());
    }
    handshake::finish(call(tunnel, to).await?)
}

/// A resolver that gives the addresses that were judged, whatever the name.
#[derive(Clone)]
struct Judged(Vec<IpAddr>);

impl Service<Name> for Judged {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.iter().map(|address| SocketAddr::new(*address, 0)).collect::<Vec<_>>().into_iter()))
    }
}

fn configured<R>(mut tcp: HttpConnector<R>) -> HttpConnector<R> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

async fn call<S, Stream>(mut connector: S, url: Uri) -> Result<Stream>
where
    S: Service<Uri, Response = TokioIo<Stream>, Error: std::error::Error + Send + Sync + 'static>,
{
    poll_fn(|context| connector.poll_ready(context)).await?;
    Ok(connector.call(url).await?.into_inner())
}
