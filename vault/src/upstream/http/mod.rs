//! An HTTP call: the checked request, plus the credential.

use anyhow::{Context, Result};
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderName, HeaderValue, Request};
use http_body_util::Full;
use hyper::body::Bytes;
use protocol::config::{Auth, HttpTarget};
use protocol::policy::HttpRequest;

mod client;
mod reply;

pub(super) use self::client::Client;
use self::client::{basic, credential};
use super::{Outcome, TimeLimit};
use crate::catalog::Entry;
use crate::gate::Permit;

const OUR_NAME: &str = concat!("mcp-warden/", env!("CARGO_PKG_VERSION"));

pub(super) async fn send(
    permit: &Permit<'_>,
    entry: &Entry,
    target: &HttpTarget,
    checked: &HttpRequest,
) -> Result<Outcome> {
    let mut request = build(entry, checked)?;
    sign(permit, &target.auth, &mut request).await?;
    let client =
        permit.standing.connections.http.get(entry.preset.name(), Client::new(permit, entry, &target.origin)).await?;
    let exchange = async { reply::read(client.send(request).await?, &entry.preset.result, permit).await };
    let outcome = TimeLimit::of(entry, 30).run("and the request may have arrived", exchange).await;
    outcome.with_context(|| target.origin.host.clone())
}

fn build(entry: &Entry, checked: &HttpRequest) -> Result<Request<Full<Bytes>>> {
    let mut request = Request::builder().method(checked.method.as_str()).uri(checked.url(&entry.preset));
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

async fn sign(permit: &Permit<'_>, auth: &Auth, request: &mut Request<Full<Bytes>>) -> Result<()> {
    let (name, value) = match auth {
        Auth::Header { name, prefix, secret } => {
            (HeaderName::try_from(name)?, credential(prefix, &*permit.secret(secret).await?)?)
        }
        Auth::Basic { username, secret } => (AUTHORIZATION, basic(permit, username, &*permit.secret(secret).await?)?),
    };
    request.headers_mut().insert(name, value);
    Ok(())
}
