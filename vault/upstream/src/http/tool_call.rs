//! A call of `proxy_http`: one request, and its reply as a tool's result.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Response;
use hyper::body::Incoming;
use policy::{HttpDestination, HttpRequest, Scheme};

use super::body_feed::BodyFeed;
use super::exchange::Exchange;
use super::outgoing::Outgoing;
use super::tool::reply::{MAY_HAVE_ARRIVED, Reading};
use super::tool::upload::FileBody;
use super::tool::{redirect, save};
use crate::call::{Call, Reply};
use crate::time_limit::{TimeLimit, USUAL_FILE_TIME_LIMIT};

const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);
const NOT_SAVED: &str = "Nothing was saved, as the status is not a success.";

pub(crate) async fn run(call: &Call<'_>, destination: &HttpDestination, checked: &HttpRequest) -> Result<Reply> {
    let time = call.time_limit(if call.local_files.is_empty() { USUAL_TIME_LIMIT } else { USUAL_FILE_TIME_LIMIT });
    let mut exchange = Exchange::open(call, destination).await?;
    let reply = send_and_read(call, destination, checked, &exchange, time).await;
    exchange.has_reply = reply.is_ok();
    reply.with_context(|| destination.origin.host.clone())
}

async fn send_and_read(
    call: &Call<'_>,
    destination: &HttpDestination,
    checked: &HttpRequest,
    exchange: &Exchange<'_>,
    time: TimeLimit,
) -> Result<Reply> {
    let body = checked.body.as_deref().unwrap_or_default().as_bytes();
    let outgoing = Outgoing {
        head: checked,
        body,
        length: Some(body.len() as u64),
        content_type: None,
        payload_hash: None,
        // These two want the body as it is stored, and its real length.
        accepts_gzip: checked.files.save_to.is_none() && checked.method != "HEAD",
        is_git: false,
    };
    let sending = async {
        match &checked.files.upload {
            Some(upload) => {
                send_files(call, destination, exchange, &outgoing, &FileBody::new(upload, call.local_files)?).await
            }
            None => exchange.send(&outgoing, None).await,
        }
    };
    let response = time.run(MAY_HAVE_ARRIVED, sending).await?;
    let (first_status, first_headers) = (response.status(), response.headers().clone());
    let (response, about_redirect) =
        time.run(MAY_HAVE_ARRIVED, redirect::follow(call, destination, &outgoing, response)).await?;
    let (head, body) = response.into_parts();
    let reply = match &checked.files.save_to {
        Some(path) if head.status.is_success() => {
            let saving = time.run(MAY_HAVE_ARRIVED, save::run(call, &head, body, path));
            saving.await.context("nothing was saved")
        }
        not_saved => {
            let notices = about_redirect.into_iter().chain(not_saved.as_ref().map(|_| NOT_SAVED.to_owned()));
            Reading { call, request: checked, head: &head, time }.run(body, notices.collect()).await
        }
    };
    let reply = reply.with_context(|| format!("status {}", head.status.as_u16()))?;
    let credential_was_refused = exchange.was_refused(first_status, &first_headers, Some(reply.result.text()));
    Ok(Reply { credential_was_refused, ..reply })
}

async fn send_files(
    call: &Call<'_>,
    destination: &HttpDestination,
    exchange: &Exchange<'_>,
    bodiless: &Outgoing<'_>,
    body: &FileBody<'_>,
) -> Result<Response<Incoming>> {
    let is_signed = matches!(destination.auth.scheme, Scheme::AwsSigV4(_));
    let payload_hash = if is_signed { Some(body.sha256().await?) } else { None };
    let outgoing = Outgoing {
        length: Some(body.length()),
        content_type: body.content_type.as_deref(),
        payload_hash: payload_hash.as_deref(),
        ..*bodiless
    };
    let (feed, stream) = BodyFeed::new();
    let uploading = async {
        body.send(feed, call).await.context("the upload was broken off")?;
        pending().await
    };
    // An upstream may refuse before it has the whole body.
    tokio::select! {
        biased;
        failed = uploading => failed,
        response = exchange.send(&outgoing, Some(stream)) => response,
    }
}
