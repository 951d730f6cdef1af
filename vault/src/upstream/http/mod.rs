//! An HTTP call: the checked request, plus the credential.

use anyhow::{Context, Result};
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderName, HeaderValue, Request};
use http_body_util::Full;
use hyper::body::Bytes;
use protocol::config::{Auth, HttpTarget};
use protocol::policy::{HttpRequest, url_encoded};

mod aws;
mod client;
mod reply;
mod token;

pub(super) use self::client::Client;
use self::client::{basic, credential};
use self::token::Token;
pub(crate) use self::token::TokenSlot;
use super::{Outcome, TimeLimit};
use crate::catalog::Entry;
use crate::permit::Permit;

const OUR_NAME: &str = concat!("mcp-warden/", env!("CARGO_PKG_VERSION"));

pub(super) async fn send(
    permit: &Permit<'_>,
    entry: &Entry,
    target: &HttpTarget,
    checked: &HttpRequest,
) -> Result<Outcome> {
    permit.read_all(entry.preset.secrets()).await?;
    let client = permit
        .standing
        .connections
        .http
        .get(entry.preset.name(), Client::new(permit, entry, target, &target.origin))
        .await?;
    let attempt = async |token: Option<&Token>| {
        let mut request = build(entry, checked)?;
        sign(permit, &target.auth, token, checked, &mut request).await?;
        client.send(request).await
    };
    let exchange = async {
        let token = token::current(permit, entry, target, None).await?;
        let mut response = attempt(token.as_deref()).await?;
        // The upstream did nothing with a request that it refused, so this one may be sent once more.
        if response.status() == http::StatusCode::UNAUTHORIZED && token.is_some() {
            response = attempt(token::current(permit, entry, target, token.as_ref()).await?.as_deref()).await?;
        }
        if response.status() == http::StatusCode::UNAUTHORIZED {
            permit.distrust(entry.preset.secrets());
        }
        reply::read(response, &entry.preset.result, permit).await
    };
    let mut doubt = Doubt { permit, preset: entry.preset.name(), has_answered: false };
    let outcome = TimeLimit::of(entry, 30).run("and the request may have arrived", exchange).await;
    doubt.has_answered = outcome.is_ok();
    outcome.with_context(|| target.origin.host.clone())
}

/// Drops the preset's idle connections unless the call got its reply. Whatever broke one has most likely broken all.
struct Doubt<'a> {
    permit: &'a Permit<'a>,
    preset: &'a str,
    has_answered: bool,
}

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if !self.has_answered {
            self.permit.standing.connections.http.forget(self.preset, |_| true);
        }
    }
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

async fn sign(
    permit: &Permit<'_>,
    auth: &Auth,
    token: Option<&Token>,
    checked: &HttpRequest,
    request: &mut Request<Full<Bytes>>,
) -> Result<()> {
    let (name, value) = match auth {
        Auth::None => return Ok(()),
        Auth::AwsSigV4(aws) => {
            return aws::sign(permit, aws, checked.body.as_deref().unwrap_or_default().as_bytes(), request).await;
        }
        Auth::OAuth2(_) | Auth::GithubApp(_) => {
            (AUTHORIZATION, credential("Bearer ", &token.context("there is no access token")?.access)?)
        }
        Auth::Query { name, secret } => {
            let (secret, separator) = (permit.secret(secret).await?, if checked.query.is_empty() { '?' } else { '&' });
            let url = zeroize::Zeroizing::new(format!(
                "{}{separator}{}={}",
                request.uri(),
                url_encoded(name),
                url_encoded(secret.expose().trim())
            ));
            *request.uri_mut() = url.parse()?;
            return Ok(());
        }
        Auth::Header { name, prefix, secret } => {
            (HeaderName::try_from(name)?, credential(prefix, &*permit.secret(secret).await?)?)
        }
        Auth::Basic { username, secret } => (AUTHORIZATION, basic(permit, username, &*permit.secret(secret).await?)?),
    };
    request.headers_mut().insert(name, value);
    Ok(())
}
