//! The responses that the proxy writes itself.

use std::time::Duration;

use http::header::{CONTENT_TYPE, EXPECT};
use http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use protocol::exec::Endpoint;

/// How long a rejected body is still read. Many programs send a whole body first, and would miss the response.
const LINGER: Duration = Duration::from_secs(10);

pub type Response = http::Response<UnsyncBoxBody<Bytes, anyhow::Error>>;

/// Why a request goes no further.
pub struct Rejection {
    pub status: StatusCode,
    pub reason: String,
}

impl Rejection {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    pub fn malformed(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub fn refused(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, reason)
    }

    pub fn fault(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, reason)
    }

    pub fn unreachable_host(to: &Endpoint, error: &anyhow::Error) -> Self {
        Self::fault(format!("cannot reach {}: {error:#}", to.authority()))
    }

    pub fn text(&self) -> String {
        format!("mcp-warden: {}\n", protocol::text::visible(&self.reason))
    }

    pub fn response(&self) -> Response {
        let mut response = whole("text/plain; charset=utf-8", self.text().into_bytes());
        *response.status_mut() = self.status;
        response
    }
}

/// A response with the status 200 and this body.
pub fn whole(content_type: &'static str, bytes: Vec<u8>) -> Response {
    let mut response = Response::new(Full::from(bytes).map_err(Into::into).boxed_unsync());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Discards what the program still sends, for a while, and without holding up the response.
pub fn linger(headers: &HeaderMap, body: Incoming) {
    // A program that waits to be asked for its body would be asked by reading it.
    if !headers.contains_key(EXPECT) && !body.is_end_stream() {
        tokio::spawn(discard(body));
    }
}

pub async fn discard(mut body: Incoming) {
    let _ = tokio::time::timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}
