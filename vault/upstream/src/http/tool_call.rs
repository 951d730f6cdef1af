//! A call of `proxy_http`: one request, and its reply as a tool's result.

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Response;
use hyper::body::Incoming;
use policy::{HttpDestination, HttpRequest, Scheme};

use super::body_feed::BodyFeed;
use super::exchange::Exchange;
use super::outgoing::Outgoing;
use super::tool::reply::{MAY_HAVE_ARRIVED, Reading, from_kept};
use super::tool::upload::FileBody;
use super::tool::{redirect, save};
use crate::call::{Call, Reply};
use crate::time_limit::{DEFAULT_FILE_TIME_LIMIT, TimeLimit};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30);
const BROKEN_OFF: &str = "the upload was broken off";
const NOT_SAVED: &str = "Nothing was saved, as the status is not a success.";

pub(crate) async fn run(call: &Call<'_>, destination: &HttpDestination, checked: &HttpRequest) -> Result<Reply> {
    if let Some(part) = from_kept(call, checked).await.transpose() {
        call.traffic.note_nothing_sent();
        return part;
    }
    let time = call.time_limit(if call.local_files.is_empty() { DEFAULT_TIME_LIMIT } else { DEFAULT_FILE_TIME_LIMIT });
    let mut exchange = Exchange::open(call, destination).await?;
    let reply = ToolCall { call, destination, checked, exchange: &exchange, time }.send_and_read().await;
    exchange.has_reply = reply.is_ok();
    reply.with_context(|| destination.origin.host.clone())
}

struct ToolCall<'a> {
    call: &'a Call<'a>,
    destination: &'a HttpDestination,
    checked: &'a HttpRequest,
    exchange: &'a Exchange<'a>,
    time: TimeLimit,
}

impl ToolCall<'_> {
    async fn send_and_read(&self) -> Result<Reply> {
        let checked = self.checked;
        let body = checked.body.as_deref().unwrap_or_default().as_bytes();
        let outgoing = Outgoing {
            head: checked,
            body,
            length: Some(body.len() as u64),
            content_type: None,
            payload_hash: None,
            is_git: false,
        };
        if let Some(upload) = &checked.files.upload {
            return self.send_files(&outgoing, &FileBody::new(upload, self.call.local_files)?).await;
        }
        self.call.traffic.add_sent(body.len());
        let response = self.time.run(MAY_HAVE_ARRIVED, self.exchange.send(&outgoing, None)).await?;
        self.read(&outgoing, response).await
    }

    async fn send_files(&self, bodiless: &Outgoing<'_>, body: &FileBody<'_>) -> Result<Reply> {
        let is_signed = matches!(self.destination.auth, Scheme::AwsSigV4(_));
        let payload_hash =
            if is_signed { Some(self.time.run("and nothing was sent", body.sha256()).await?) } else { None };
        let outgoing = Outgoing {
            length: Some(body.length()),
            content_type: body.content_type.as_deref(),
            payload_hash: payload_hash.as_deref(),
            ..*bodiless
        };
        let (feed, stream) = BodyFeed::new();
        let mut uploading = pin!(self.time.run(MAY_HAVE_ARRIVED, body.send(feed, self.call)));
        let mut answering = pin!(self.time.run(MAY_HAVE_ARRIVED, self.exchange.send(&outgoing, Some(stream))));
        // An upstream may answer before it has the whole body.
        let (sent, response) = tokio::select! {
            biased;
            sent = &mut uploading => (Some(sent.context(BROKEN_OFF)?), answering.await?),
            response = &mut answering => (None, response?),
        };
        if !response.status().is_success() {
            return self.read(bodiless, response).await;
        }
        let sending_the_rest = async {
            let sent = match sent {
                Some(sent) => sent,
                None => uploading.await.context(BROKEN_OFF)?,
            };
            sent.require_whole()
        };
        Ok(tokio::try_join!(sending_the_rest, self.read(bodiless, response))?.1)
    }

    async fn read(&self, outgoing: &Outgoing<'_>, response: Response<Incoming>) -> Result<Reply> {
        let Self { call, destination, checked, exchange, time } = *self;
        let (first_status, first_headers) = (response.status(), response.headers().clone());
        let following = redirect::follow(call, destination, outgoing, response);
        let (response, about_redirect) = time.run(MAY_HAVE_ARRIVED, following).await?;
        let (head, body) = response.into_parts();
        let reply = match &checked.files.save_to {
            Some(path) if head.status.is_success() => {
                time.run(MAY_HAVE_ARRIVED, save::run(call, &head, body, path)).await.context("nothing was saved")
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
}
