//! A remote MCP server, over Streamable HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::response::Parts;
use http::{HeaderValue, Response, StatusCode};
use hyper::body::Incoming;
use policy::{HttpRequest, McpKind, McpRequest, Remote, Scheme};
use protocol::failure::{Code, Failure};
use protocol::limits::RESPONSE_BYTES;
use protocol::mcp::FromServer;
use protocol::text::{clip, visible};
use redact::Redactor;

use super::body::{self, Decoded, text_of};
use super::challenge::parameter;
use super::events::Events;
use super::exchange::Exchange;
use super::outgoing::Outgoing;
use crate::cache::locked;
use crate::call::Call;
use crate::mcp::link::{ServerLink, cancellation_of};

const SESSION_ID: &str = "mcp-session-id";
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// What the sender of a request and the reader of its reply know of each other.
#[derive(Default)]
pub(crate) struct ReplyState {
    is_open: AtomicBool,
    is_answered: AtomicBool,
}

impl ReplyState {
    /// Notes that the answer has come. Returns whether a reply is still being read.
    pub fn note_answer(&self) -> bool {
        self.is_answered.store(true, Ordering::Relaxed);
        self.is_open.load(Ordering::Relaxed)
    }
}

struct RemoteRequest<'a> {
    call: &'a Call<'a>,
    link: &'a ServerLink,
    remote: &'a Remote,
    request: &'a McpRequest,
    exchange: Exchange<'a>,
    /// The session that the request began in. A stream is never resumed in a later session.
    session_id: Option<HeaderValue>,
    events: Events,
    /// The server may be at work on the request.
    is_under_way: bool,
}

/// Sends the message, and passes on all that comes in reply.
pub(crate) async fn exchange(
    call: &Call<'_>,
    link: &ServerLink,
    remote: &Remote,
    request: &McpRequest,
    reply_state: &ReplyState,
) -> Result<()> {
    if request.starts_a_session {
        locked(&link.session_id).take();
    }
    let session_id = locked(&link.session_id).clone();
    let mut method = match request.kind {
        McpKind::Listen => "GET",
        McpKind::Close if session_id.is_none() => return Ok(()),
        McpKind::Close => "DELETE",
        _ => "POST",
    };
    let exchange = Exchange::open(call, &remote.http).await?;
    let mut remote_request = RemoteRequest {
        call,
        link,
        remote,
        request,
        exchange,
        session_id,
        events: Events::default(),
        is_under_way: true,
    };
    loop {
        let response = remote_request.send(method).await?;
        let status = response.status().as_u16();
        // These statuses may be temporary, and the broker tries again after a failure.
        if request.kind == McpKind::Listen && matches!(status, 401 | 429 | 502..=504) {
            bail!("the server's stream of notifications gave status {status}. It is opened again with the next call");
        }
        // A server need offer neither the GET stream nor DELETE, and says so with any of several statuses.
        if matches!(request.kind, McpKind::Listen | McpKind::Close) && !response.status().is_success() {
            return Ok(());
        }
        ensure!(
            method == "POST" || response.status().is_success(),
            "the server broke off its reply, and gave status {status} when asked for the rest. The call may have run"
        );
        reply_state.is_open.store(true, Ordering::Relaxed);
        let was_a_stream = remote_request.read(response).await?;
        reply_state.is_open.store(false, Ordering::Relaxed);

        // A server may close a stream before its end, and expects the client to come back for the rest.
        let can_resume = request.id.is_some() && remote_request.events.last_id.is_some();
        if !was_a_stream
            || reply_state.is_answered.load(Ordering::Relaxed)
            || !(can_resume || request.kind == McpKind::Listen)
        {
            remote_request.is_under_way = false;
            return Ok(());
        }
        tokio::time::sleep(remote_request.events.retry.unwrap_or(DEFAULT_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
            .await;
        remote_request.events.restart();
        method = "GET";
    }
}

fn outgoing<'a>(head: &'a HttpRequest, body: &'a [u8]) -> Outgoing<'a> {
    Outgoing {
        head,
        body,
        length: Some(body.len() as u64),
        content_type: (head.method == "POST").then_some("application/json"),
        payload_hash: None,
        is_git: false,
    }
}

impl Drop for RemoteRequest<'_> {
    /// In a session, a server goes on with a request whose connection has closed. A client cancels its own requests,
    /// and this cancels a request that the lock or a change of the rules has ended.
    fn drop(&mut self) {
        if let Some(id) = &self.request.id
            && self.is_under_way
            && self.session_id.is_some()
            && self.call.clearance.check().is_err()
        {
            let _ = self.exchange.send_cancellation(&outgoing(&self.head("POST"), cancellation_of(id).as_bytes()));
        }
    }
}

impl RemoteRequest<'_> {
    async fn send(&mut self, method: &str) -> Result<Response<Incoming>> {
        let head = self.head(method);
        let is_post = method == "POST";
        let body = if is_post { self.request.text.as_bytes() } else { &[] };
        let response = self.exchange.send(&outgoing(&head, body), None).await?;
        self.exchange.has_reply = true;
        if let Some(id) = response.headers().get(SESSION_ID).filter(|_| self.request.starts_a_session) {
            self.session_id = Some(id.clone());
            locked(&self.link.session_id).clone_from(&self.session_id);
        }
        let had_a_session = head.headers().any(|(name, _)| name == SESSION_ID);
        if response.status() == StatusCode::NOT_FOUND && had_a_session && is_post {
            // Another call may have found that out first, and a new session begun since.
            if *locked(&self.link.session_id) == self.session_id {
                self.link.send_event(FromServer::SessionEnded).await;
            }
            bail!(Failure::new(Code::SessionEnded, "the server had ended its session, so nothing was run"));
        }
        Ok(response)
    }

    fn head(&self, method: &str) -> HttpRequest {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut headers = self.request.headers.clone();
        headers.push(("accept".to_owned(), "application/json, text/event-stream".to_owned()));
        headers.extend(self.session_id.iter().map(|id| (SESSION_ID.to_owned(), text(id.as_bytes()))));
        headers.extend(self.events.last_id.iter().map(|id| ("last-event-id".to_owned(), text(id))));
        let is_ours = |name: &str| name == "content-type" || headers.iter().any(|(ours, _)| ours == name);
        HttpRequest {
            method: method.to_owned(),
            path: self.remote.path.clone(),
            query: self.remote.query.clone(),
            preset_headers: self.remote.headers.iter().filter(|(name, _)| !is_ours(name)).cloned().collect(),
            agent_headers: headers,
            ..HttpRequest::default()
        }
    }

    /// Returns whether the reply was a stream of events.
    async fn read(&mut self, response: Response<Incoming>) -> Result<bool> {
        let (head, incoming) = response.into_parts();
        let content_type = text_of(&head.headers, CONTENT_TYPE);
        if head.status.is_success() && content_type.contains("event-stream") {
            self.read_events(Decoded::new(incoming, &head.headers)).await?;
            return Ok(true);
        }
        let mut share = self.call.reply_memory.share();
        let Some(bytes) = body::read(incoming, &head.headers, RESPONSE_BYTES, &mut share, &|| {}).await? else {
            bail!("the reply is over {RESPONSE_BYTES} bytes. Ask for less");
        };
        // An error's body may be the answer too. The broker will tell.
        if content_type.contains("json") && !bytes.is_empty() && head.status != StatusCode::UNAUTHORIZED {
            self.link.pass_on(&bytes, &self.redactor()).await;
        }
        ensure!(head.status.is_success(), self.failure(&head, &bytes));
        Ok(false)
    }

    async fn read_events(&mut self, mut body: Decoded<'_>) -> Result<()> {
        let mut share = self.call.reply_memory.share();
        loop {
            let piece = match body.next().await {
                Ok(Some(piece)) => piece,
                // Proxies cut streams that are idle.
                Err(error) if self.events.last_id.is_none() && self.request.kind != McpKind::Listen => {
                    return Err(error);
                }
                Ok(None) | Err(_) => return Ok(()),
            };
            share.grow_to(self.events.held_bytes() + piece.len()).await?;
            for message in self.events.push(&piece)? {
                self.link.pass_on(&message, &self.redactor()).await;
                share = self.call.reply_memory.share();
            }
        }
    }

    fn redactor(&self) -> Redactor {
        self.link.newest_keys_and(&self.call.secrets.redactor())
    }

    fn failure(&self, head: &Parts, body: &[u8]) -> String {
        let shown = |text: &str| visible(&clip(&self.redactor().scrub(text.trim()), 300));
        let (status, challenge) = (head.status.as_u16(), text_of(&head.headers, WWW_AUTHENTICATE));
        let entry = self.call.target.preset.rules.entry();
        let server = entry.name();
        let lacks_a_scope = parameter(&challenge, "error").is_some_and(|error| error == "insufficient_scope");
        let fix = match (status, &self.remote.http.auth) {
            (403, Scheme::Login { .. }) if lacks_a_scope => format!(
                "It wants a wider scope ({}). The user must list all that are needed in the server's `auth.scopes`, \
                 and run `mcp-warden server login {server}`",
                shown(&challenge)
            ),
            (401 | 403, Scheme::Login { .. } | Scheme::None) => {
                format!("The user must run `mcp-warden server login {server}`")
            }
            (401 | 403, _) => {
                "The user must check the server's `auth`, and store a fresh key if it was revoked".to_owned()
            }
            (300..=399, _) => {
                "A redirect is not followed. The user must put the final address in the server's `url`".to_owned()
            }
            (404 | 405, _) => "The user must check that `url` is the server's Streamable HTTP endpoint".to_owned(),
            _ => "The call may have run".to_owned(),
        };
        format!("status {status}, {:?}. {fix}", shown(&String::from_utf8_lossy(body)))
    }
}
