//! The vault's reply, as an HTTP response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use anyhow::{Result, anyhow};
use client::{Event, Exchange};
use http::header::CONTENT_LENGTH;
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Frame};
use protocol::failure::Failure;
use protocol::message::Payload;
use protocol::program::ReplyHead;

use crate::response::{Rejection, Response};
use crate::slots::Slot;

/// A reply's body, as it streams from the vault. Dropping the body cancels the call.
struct Chunks {
    exchange: Exchange,
    _slot: Slot,
    /// The error that ends the body. It waits for one poll, so that hyper first sends what it already has.
    cut: Option<anyhow::Error>,
}

pub fn response(head: ReplyHead, exchange: Exchange, slot: Slot) -> Result<Response> {
    let mut response = http::Response::builder().status(head.status);
    for (name, value) in head.headers {
        response = response.header(name, value.chars().map(|byte| byte as u8).collect::<Vec<u8>>());
    }
    if let Some(length) = head.length {
        response = response.header(CONTENT_LENGTH, length);
    }
    Ok(response.body(Chunks { exchange, _slot: slot, cut: None }.boxed_unsync())?)
}

/// The rejection for a call that ended with a failure, or with no reply at all.
pub fn rejection(failure: Option<Failure>) -> Rejection {
    match failure {
        None => Rejection::fault("the call was cut off, so the request may or may not have been sent"),
        Some(failure) if failure.code.is_fault() => Rejection::fault(failure.message()),
        Some(failure) => Rejection::refused(failure.message()),
    }
}

impl Body for Chunks {
    type Data = Bytes;
    type Error = anyhow::Error;

    /// After an error hyper drops the connection with the body unfinished, so a cut reply never looks complete.
    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>>>> {
        if let Some(cut) = self.cut.take() {
            return Poll::Ready(Some(Err(cut)));
        }
        let rejection = match ready!(self.exchange.poll_next(context)) {
            Some(Event::Payload(Payload::Data(chunk))) => return Poll::Ready(Some(Ok(Frame::data(chunk.into())))),
            Some(Event::Reply(Ok(_))) => return Poll::Ready(None),
            Some(Event::Reply(Err(failure))) => rejection(Some(failure)),
            _ => rejection(None),
        };
        // HTTP has no way to tell the program why.
        log::warn!("a reply was cut: {}", rejection.reason);
        self.cut = Some(anyhow!(rejection.reason));
        context.waker().wake_by_ref();
        Poll::Pending
    }
}
