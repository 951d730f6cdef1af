//! Reading as much of a request as its checks need.

use std::time::Duration;

use http::header::EXPECT;
use http::request::Parts;
use http::{StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use policy::ReadAhead;
use protocol::git::Push;
use protocol::limits::{PROGRAM_HEAD_BYTES, REF_UPDATES_BYTES, WHOLE_BODY_BYTES};
use protocol::program::{ProxiedCall, Rest};

use crate::response::Rejection;

/// The time limit for all of a body that is read before the checks.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// How much of one request's body is read before the checks, given what the rules want and what its head says.
#[derive(Clone, Copy)]
pub enum Prefetch {
    Nothing,
    /// Up to this many bytes, and the chunk that crosses them.
    UpTo(usize),
    RefUpdates,
}

/// The call that a request's head describes, as yet with no preset's URL and no body.
pub fn of_head(head: &Parts) -> Result<ProxiedCall, Rejection> {
    if head.version != Version::HTTP_11 {
        let reason = "use HTTP/1.1. In HTTP/1.0 a reply that was cut could look complete";
        return Err(Rejection::new(StatusCode::HTTP_VERSION_NOT_SUPPORTED, reason));
    }
    let mut headers = Vec::new();
    for (name, value) in &head.headers {
        let value = std::str::from_utf8(value.as_bytes());
        let value = value.map_err(|_| Rejection::malformed(format!("the header `{name}` is not UTF-8")))?;
        headers.push((name.as_str().to_owned(), value.to_owned()));
    }
    Ok(ProxiedCall { method: head.method.as_str().to_owned(), headers, ..ProxiedCall::default() })
}

impl Prefetch {
    pub fn for_reading(reading: ReadAhead, head: &Parts, body: &Incoming) -> Self {
        let length = body.size_hint().exact().and_then(|length| usize::try_from(length).ok());
        match (reading, length) {
            (ReadAhead::RefUpdates, _) => Self::RefUpdates,
            (ReadAhead::Whole, None) => Self::UpTo(WHOLE_BODY_BYTES),
            (ReadAhead::Whole, Some(length)) if length <= WHOLE_BODY_BYTES => Self::UpTo(length),
            // Reading the body would answer `Expect` before the call is authorized.
            (ReadAhead::IfAtMost(most), Some(length)) if length <= most && !head.headers.contains_key(EXPECT) => {
                Self::UpTo(length)
            }
            _ => Self::Nothing,
        }
    }

    pub fn most_bytes(self) -> usize {
        // A chunk is no larger than hyper's buffer, which holds at most this much.
        let last_chunk = 2 * PROGRAM_HEAD_BYTES;
        match self {
            Self::Nothing | Self::UpTo(0) => 0,
            Self::UpTo(bytes) => bytes + last_chunk,
            Self::RefUpdates => REF_UPDATES_BYTES + last_chunk,
        }
    }

    /// Fills in the call's body, and a push's refs.
    pub async fn read(self, body: &mut Incoming, call: &mut ProxiedCall) -> Result<(), Rejection> {
        let reading = async {
            match self {
                Self::Nothing => Ok(body.is_end_stream()),
                Self::UpTo(limit) => read_up_to(limit, body, &mut call.body.start).await,
                Self::RefUpdates => read_ref_updates(body, call).await,
            }
        };
        let too_slow = || format!("the body did not arrive within {} s", TIME_LIMIT.as_secs());
        let has_ended = tokio::time::timeout(TIME_LIMIT, reading).await;
        let has_ended = has_ended.map_err(|_| Rejection::new(StatusCode::REQUEST_TIMEOUT, too_slow()))??;
        call.body.rest = match body.size_hint().exact() {
            _ if has_ended => Rest::Nothing,
            Some(bytes) => Rest::Bytes(bytes),
            None => Rest::Unknown,
        };
        Ok(())
    }
}

/// Returns whether the body has ended.
async fn read_up_to(limit: usize, body: &mut Incoming, read: &mut Vec<u8>) -> Result<bool, Rejection> {
    while read.len() <= limit {
        match body.frame().await {
            None => return Ok(true),
            Some(Ok(frame)) => read.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(_)) => return Err(Rejection::malformed("the body is malformed, or ended early")),
        }
    }
    Ok(body.is_end_stream())
}

/// Returns whether the body has ended. A push that cannot be read is left without refs, which the check refuses.
async fn read_ref_updates(body: &mut Incoming, call: &mut ProxiedCall) -> Result<bool, Rejection> {
    let read = &mut call.body.start;
    loop {
        // In steps that double, since each parse starts over.
        let has_ended = read_up_to((2 * read.len()).min(REF_UPDATES_BYTES), body, read).await?;
        match Push::parse(read) {
            Ok(Some((push, used))) => {
                read.drain(..used);
                call.push = Some(push);
            }
            Ok(None) if !has_ended && read.len() <= REF_UPDATES_BYTES => continue,
            Ok(None) | Err(_) => {}
        }
        return Ok(has_ended);
    }
}
