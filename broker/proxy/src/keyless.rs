//! Requests and tunnels with no placeholder. They go on as they are, and the vault never hears of them.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use http::header::{AUTHORIZATION, HOST, PROXY_AUTHORIZATION, USER_AGENT, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use protocol::exec::{Endpoint, Route};
use protocol::limits::{CHUNK_BYTES, PROGRAM_HEAD_BYTES};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};
use tokio::sync::Mutex;

use crate::answer::{Rejection, Response, linger};
use crate::run::Run;

const MOST_HOSTS_NAMED: usize = 1000;

/// They are about one connection, and not about the message.
const OF_ONE_HOP: [&str; 7] =
    ["connection", "http2-settings", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

/// Keeps the onward connection of one of a program's.
#[derive(Default)]
pub struct Keyless(Mutex<Option<Onward>>);

struct Onward {
    endpoint: Endpoint,
    route: Route,
    sender: SendRequest<Incoming>,
}

pub async fn tunnel(run: &Run, upgrade: OnUpgrade, to: Endpoint) -> Result<(), Rejection> {
    if run.setup.only_presets {
        // Few programs show why a tunnel was refused. Once for each host, since it lands in a full-screen program too.
        static SAID: Mutex<BTreeSet<String>> = Mutex::const_new(BTreeSet::new());
        let rejection = not_a_presets_host(&to);
        let mut said = SAID.lock().await;
        if said.len() < MOST_HOSTS_NAMED && said.insert(to.authority()) {
            log::warn!("{}", rejection.reason);
        }
        return Err(rejection);
    }
    let (mut far, _) = run.dialer.dial(&to).await.map_err(|error| unreachable_host(&to, &error))?;
    tokio::spawn(async move {
        let mut near = TokioIo::new(upgrade.await?);
        anyhow::Ok(copy_bidirectional_with_sizes(&mut near, &mut far, CHUNK_BYTES / 4, CHUNK_BYTES / 4).await?)
    });
    Ok(())
}

impl Keyless {
    pub async fn answer(&self, run: &Run, endpoint: Endpoint, head: Parts, body: Incoming) -> Response {
        if run.setup.only_presets {
            linger(&head.headers, body);
            return refusal(run, &endpoint, &head);
        }
        if head.headers.contains_key(AUTHORIZATION) && is_start_of_git(&head) && !run.presets_at(&endpoint).is_empty() {
            log::warn!(
                "git signs in to {} by itself, so no preset applies. Take that login out of ~/.netrc, the remote's URL \
                 or `http.extraHeader`",
                endpoint.authority()
            );
        }
        let sent = self.send(run, &endpoint, head, body).await;
        sent.unwrap_or_else(|error| unreachable_host(&endpoint, &error).response())
    }

    async fn send(&self, run: &Run, endpoint: &Endpoint, mut head: Parts, body: Incoming) -> Result<Response> {
        let mut kept = self.0.lock().await;
        if let Some(onward) = kept.as_mut()
            && (onward.endpoint != *endpoint || onward.sender.ready().await.is_err())
        {
            *kept = None;
        }
        let onward = match kept.as_mut() {
            Some(onward) => onward,
            None => kept.insert(Onward::open(run, endpoint).await?),
        };

        leave_out_one_hop(&mut head.headers);
        head.headers.entry(HOST).or_insert(endpoint.authority().try_into()?);
        head.version = Version::HTTP_11;
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        head.uri = match &onward.route {
            Route::Host => target.parse()?,
            Route::Proxy { authorization } => {
                if let Some(authorization) = authorization {
                    head.headers.insert(PROXY_AUTHORIZATION, authorization.as_str().try_into()?);
                }
                format!("{}{target}", endpoint.url()).parse()?
            }
        };
        let mut response = onward.sender.send_request(Request::from_parts(head, body)).await?;
        leave_out_one_hop(response.headers_mut());
        // It could lead a program past the proxy.
        response.headers_mut().remove("alt-svc");
        Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
    }
}

impl Onward {
    async fn open(run: &Run, endpoint: &Endpoint) -> Result<Self> {
        let (stream, route) = run.dialer.dial(endpoint).await?;
        let sender = if endpoint.https {
            let presets = run.presets_at(endpoint);
            speak_http(run.tls.connect(stream, &endpoint.host, &presets).await.context("TLS")?).await?
        } else {
            speak_http(stream).await?
        };
        Ok(Self { endpoint: endpoint.clone(), route, sender })
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<SendRequest<Incoming>> {
    let mut client = http1::Builder::new();
    let (sender, connection) = client.max_buf_size(PROGRAM_HEAD_BYTES).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn is_start_of_git(head: &Parts) -> bool {
    head.uri.path().ends_with("/info/refs")
}

fn leave_out_one_hop(headers: &mut HeaderMap) {
    for name in OF_ONE_HOP {
        headers.remove(name);
    }
}

/// Under `--only-presets`.
fn refusal(run: &Run, endpoint: &Endpoint, head: &Parts) -> Response {
    if run.presets_at(endpoint).is_empty() {
        return not_a_presets_host(endpoint).response();
    }
    let mut response = Rejection::refused("the request has no placeholder, and this run has --only-presets").response();
    // git sends its placeholder only when it is asked for a password.
    if head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git")) {
        *response.status_mut() = StatusCode::UNAUTHORIZED;
        response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"mcp-warden\""));
    }
    response
}

fn not_a_presets_host(to: &Endpoint) -> Rejection {
    Rejection::refused(format!("{} is no preset's host, and this run has --only-presets", to.authority()))
}

fn unreachable_host(to: &Endpoint, error: &anyhow::Error) -> Rejection {
    Rejection::fault(format!("cannot reach {}: {error:#}", to.authority()))
}
