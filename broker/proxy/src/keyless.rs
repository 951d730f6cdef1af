//! Requests with no placeholder. They are forwarded as they are, and the vault only records a refused git login.

use anyhow::{Context, Result, ensure};
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Request, StatusCode, Version};
use http_body_util::{BodyExt, Either, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use protocol::exec::{Endpoint, Route};
use protocol::limits::PROGRAM_HEAD_BYTES;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{Mutex, OwnedSemaphorePermit};

use crate::dialer::Connected;
use crate::note;
use crate::own_login::{self, KeylessGit};
use crate::response::{Rejection, Response, linger};
use crate::run::Run;

type RequestBody = Either<Incoming, Empty<Bytes>>;

/// Headers that are about one connection, and not about the message.
const HOP_BY_HOP: [&str; 7] =
    ["connection", "http2-settings", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

/// Forwards the requests of one of a program's connections, and keeps its connection to the host for the next request.
#[derive(Default)]
pub struct Keyless(Mutex<Option<HostConnection>>);

struct HostConnection {
    endpoint: Endpoint,
    route: Route,
    sender: SendRequest<RequestBody>,
}

/// Why a request has no reply.
struct SendFailure {
    error: anyhow::Error,
    /// The request's body, if sending the request again could do no harm.
    to_repeat: Option<RequestBody>,
}

impl Keyless {
    pub async fn handle(&self, run: &Run, endpoint: Endpoint, head: Parts, body: Incoming) -> Response {
        if let Some(refusal) = refusal(run, &endpoint, &head).await {
            linger(&head.headers, body);
            return refusal;
        }
        self.send(run, &endpoint, &head, body).await.unwrap_or_else(|rejection| rejection.response())
    }

    async fn send(&self, run: &Run, endpoint: &Endpoint, head: &Parts, body: Incoming) -> Result<Response, Rejection> {
        let mut kept = self.0.lock().await;
        let mut body = Either::Left(body);
        if let Some(connection) = kept.as_mut()
            && connection.endpoint == *endpoint
            && connection.sender.ready().await.is_ok()
        {
            // A host may close an idle connection just as a request arrives.
            match connection.send(head, body).await {
                Ok(response) => return Ok(response),
                Err(SendFailure { to_repeat: Some(again), .. }) => body = again,
                Err(SendFailure { error, .. }) => return Err(Rejection::unreachable_host(endpoint, &error)),
            }
        }
        *kept = None;
        let connection = match HostConnection::open(run, endpoint).await {
            Ok(connection) => kept.insert(connection),
            Err(rejection) => {
                if let Either::Left(body) = body {
                    linger(&head.headers, body);
                }
                return Err(rejection);
            }
        };
        connection.send(head, body).await.map_err(|failure| Rejection::unreachable_host(endpoint, &failure.error))
    }
}

impl HostConnection {
    async fn open(run: &Run, endpoint: &Endpoint) -> Result<Self, Rejection> {
        let Connected { stream, route, permit } = run.dialer.dial(endpoint).await?;
        let opening = async {
            if endpoint.https {
                let presets = run.presets_at(endpoint);
                http_handshake(run.tls.connect(stream, &endpoint.host, &presets).await.context("TLS")?, permit).await
            } else {
                http_handshake(stream, permit).await
            }
        };
        let sender = opening.await.map_err(|error| Rejection::unreachable_host(endpoint, &error))?;
        Ok(Self { endpoint: endpoint.clone(), route, sender })
    }

    async fn send(&mut self, head: &Parts, body: RequestBody) -> Result<Response, SendFailure> {
        let can_repeat = head.method.is_idempotent() && body.is_end_stream();
        let head = self.addressed(head.clone()).map_err(|error| SendFailure { error, to_repeat: None })?;
        let mut response =
            self.sender.try_send_request(Request::from_parts(head, body)).await.map_err(|mut failed| {
                let unsent = failed.take_message().map(Request::into_body);
                let error = failed.into_error();
                let empty = (can_repeat && !error.is_parse()).then(|| Either::Right(Empty::new()));
                SendFailure { error: error.into(), to_repeat: unsent.or(empty) }
            })?;
        remove_hop_by_hop(response.headers_mut());
        // `Alt-Svc` could lead a program past the proxy.
        response.headers_mut().remove("alt-svc");
        Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
    }

    fn addressed(&self, mut head: Parts) -> Result<Parts> {
        remove_hop_by_hop(&mut head.headers);
        head.headers.entry(HOST).or_insert(self.endpoint.authority().try_into()?);
        head.version = Version::HTTP_11;
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
        head.uri = match &self.route {
            Route::Host => target.parse()?,
            Route::Proxy { authorization } => {
                if let Some(authorization) = authorization {
                    let is_trace = head.method.as_str().eq_ignore_ascii_case("TRACE");
                    ensure!(!is_trace, "the reply to TRACE could repeat the login of your proxy. Use another method");
                    head.headers.insert(PROXY_AUTHORIZATION, authorization.as_str().try_into()?);
                }
                format!("{}{target}", self.endpoint.url()).parse()?
            }
        };
        Ok(head)
    }
}

async fn http_handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    permit: OwnedSemaphorePermit,
) -> Result<SendRequest<RequestBody>> {
    let mut client = http1::Builder::new();
    let (sender, connection) = client.max_buf_size(PROGRAM_HEAD_BYTES).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(async move {
        let _ = connection.await;
        drop(permit);
    });
    Ok(sender)
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// The response that refuses the request, or `None` if the request may be forwarded.
async fn refusal(run: &Run, endpoint: &Endpoint, head: &Parts) -> Option<Response> {
    let presets = run.presets_at(endpoint);
    if let Some(preset) = presets.iter().find(|preset| preset.has_git) {
        match own_login::judge(head, preset) {
            KeylessGit::Forward => {}
            KeylessGit::NeedsPlaceholder => {
                return Some(asking_for_password(&Rejection::refused("a push to this host needs the placeholder")));
            }
            KeylessGit::Refused(rejection) => {
                note::record(run, preset, head, &rejection).await;
                return Some(rejection.response());
            }
        }
    }
    if !run.setup.need_placeholder.contains(endpoint) {
        return None;
    }
    let rejection = Rejection::refused("the request has no placeholder, and this run has --only-presets");
    let is_git = head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git"));
    Some(if is_git { asking_for_password(&rejection) } else { rejection.response() })
}

/// git sends its placeholder only when it is asked for a password.
fn asking_for_password(rejection: &Rejection) -> Response {
    let mut response = rejection.response();
    *response.status_mut() = StatusCode::UNAUTHORIZED;
    response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"mcp-warden\""));
    response
}
