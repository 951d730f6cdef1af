//! A call of `proxy_http`: one request, and its reply as a tool's result.

use std::time::Duration;

use anyhow::{Context, Result};
use http::StatusCode;
use policy::{HttpDestination, HttpRequest};

use super::exchange::Exchange;
use super::outgoing::Outgoing;
use super::reply;
use crate::call::{Call, Reply};

const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);

pub(crate) async fn run(call: &Call<'_>, destination: &HttpDestination, checked: &HttpRequest) -> Result<Reply> {
    let body = checked.body.as_deref().unwrap_or_default().as_bytes();
    let length = Some(body.len() as u64);
    let outgoing = Outgoing { head: checked, body, length, payload_hash: None, accepts_gzip: true, is_git: false };
    let mut exchange = Exchange::open(call, destination).await?;
    let send_and_read = async {
        let response = exchange.send(&outgoing, None).await?;
        let credential_was_refused = response.status() == StatusCode::UNAUTHORIZED;
        Ok(Reply { credential_was_refused, ..reply::read(call, response).await? })
    };
    let reply = call.time_limit(USUAL_TIME_LIMIT).run("and the request may have arrived", send_and_read).await;
    exchange.has_reply = reply.is_ok();
    reply.with_context(|| destination.origin.host.clone())
}
