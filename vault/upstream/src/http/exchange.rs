//! An HTTP call: the checked request, plus the credential.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use policy::{HttpDestination, HttpRequest};

use super::client::{Client, OUR_NAME};
use super::reply;
use super::sign_in::schemes;
use crate::call::{Call, Reply};
use crate::tokens::Token;

const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);

struct Exchange<'a> {
    call: &'a Call<'a>,
    destination: &'a HttpDestination,
    checked: &'a HttpRequest,
    client: Arc<Client>,
    has_reply: bool,
}

pub(crate) async fn run(call: &Call<'_>, destination: &HttpDestination, checked: &HttpRequest) -> Result<Reply> {
    let new_client = async { Client::new(call, destination, &destination.origin) };
    let client = call.connections.get(call.target.cache_key, new_client).await?;
    let mut exchange = Exchange { call, destination, checked, client, has_reply: false };
    let reply = call.time_limit(USUAL_TIME_LIMIT).run("and the request may have arrived", exchange.run()).await;
    exchange.has_reply = reply.is_ok();
    reply.with_context(|| destination.origin.host.clone())
}

impl Exchange<'_> {
    async fn run(&self) -> Result<Reply> {
        let token = schemes::token(self.call, self.destination, None).await?;
        let mut response = self.send(token.as_deref()).await?;
        // The upstream did nothing with a request that it refused, so this one may be sent once more.
        if response.status() == StatusCode::UNAUTHORIZED && token.is_some() {
            let fresh = schemes::token(self.call, self.destination, token.as_ref()).await?;
            response = self.send(fresh.as_deref()).await?;
        }
        let credential_was_refused = response.status() == StatusCode::UNAUTHORIZED;
        Ok(Reply { credential_was_refused, ..reply::read(self.call, response).await? })
    }

    async fn send(&self, token: Option<&Token>) -> Result<Response<Incoming>> {
        let mut request = build(self.destination, self.checked)?;
        schemes::sign(self.call.secrets, &self.destination.auth.scheme, token, self.checked, &mut request)?;
        self.client.send(request).await
    }
}

impl Drop for Exchange<'_> {
    /// Whatever broke one of the preset's connections has most likely broken its idle ones too.
    fn drop(&mut self) {
        if !self.has_reply {
            self.call.connections.forget(self.call.target.cache_key, &self.client);
        }
    }
}

fn build(destination: &HttpDestination, checked: &HttpRequest) -> Result<Request<Full<Bytes>>> {
    let mut request = Request::builder().method(checked.method.as_str()).uri(checked.url(&destination.base_url));
    for (name, value) in checked.headers() {
        request = request.header(name, value.as_bytes());
    }
    let mut request = request.body(Full::from(checked.body.clone().unwrap_or_default()))?;
    let headers = request.headers_mut();
    headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_NAME));
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    // Some servers answer 411 to a write that has no length.
    if matches!(checked.method.as_str(), "POST" | "PUT" | "PATCH") {
        headers.insert(CONTENT_LENGTH, checked.body.as_ref().map_or(0, String::len).into());
    }
    Ok(request)
}
