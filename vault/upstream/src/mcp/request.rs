//! Sending one checked message, and waiting for the broker to see its answer.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use policy::{McpDestination, McpKind, McpRequest};
use protocol::limits::MESSAGE_BYTES;
use protocol::mcp::Ending;
use redact::Redacted;

use super::link::ServerLink;
use super::local;
use crate::call::{Call, Reply};
use crate::http::mcp::{self as remote, ReplyState};

/// How long a server has to accept a message that gets no answer.
const TIME_TO_ACCEPT: Duration = Duration::from_secs(30);
/// A reply ends right after its answer. Waiting for that keeps the connection for the next call.
const TIME_TO_END: Duration = Duration::from_millis(50);
/// What the log says of an answer that is an error.
const STATUS_OF_AN_ERROR: i64 = 500;

pub(crate) async fn run(call: &Call<'_>, destination: &McpDestination, request: &McpRequest) -> Result<Reply> {
    let link = call.within.context("only `mcp-warden run` can reach a wrapped server")?.server_link();
    let reply_state = ReplyState::default();
    let mut sending = pin!(send(call, link, destination, request, &reply_state));
    let Some(id) = &request.id else {
        match request.kind {
            McpKind::Listen => sending.await?,
            _ => tokio::time::timeout(TIME_TO_ACCEPT, sending).await.context("the server takes no more messages")??,
        }
        return Ok(Reply::done(Redacted::object([])));
    };

    let awaited = link.await_answer(id, call.stream)?;
    call.traffic.add_sent(request.text.len());
    let mut problem = None;
    let ending = tokio::select! {
        biased;
        sent = &mut sending => {
            if sent.is_err() || destination.remote().is_some() {
                awaited.say_no_more_comes().await;
            }
            problem = sent.err();
            awaited.ending().await
        }
        ending = awaited.ending() => {
            if reply_state.note_answer() {
                let _ = tokio::time::timeout(TIME_TO_END, sending).await;
            }
            ending
        }
    };
    if let Ending::Answered(bytes) | Ending::AnsweredWithError(bytes) = ending {
        call.traffic.add_received(bytes.min(MESSAGE_BYTES as u64) as usize);
    }
    let status = status_of(ending, problem)?;
    Ok(Reply::with_status(Redacted::object([]), status))
}

async fn send(
    call: &Call<'_>,
    link: &ServerLink,
    to: &McpDestination,
    request: &McpRequest,
    reply_state: &ReplyState,
) -> Result<()> {
    match to.remote() {
        Some(to) => {
            remote::exchange(call, link, to, request, reply_state).await.with_context(|| to.http.origin.host.clone())
        }
        None if request.text.is_empty() => Ok(()),
        None => {
            link.note_keys(&call.secrets.redactor());
            local::send(link, &request.text).await
        }
    }
}

fn status_of(ending: Ending, problem: Option<Error>) -> Result<i64> {
    match ending {
        Ending::Answered(_) => Ok(200),
        Ending::AnsweredWithError(_) => Ok(STATUS_OF_AN_ERROR),
        Ending::Unanswered if let Some(problem) = problem => Err(problem),
        _ => Err(anyhow!("{}. The call may have run", ending.cause())),
    }
}
