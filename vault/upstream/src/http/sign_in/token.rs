//! Getting an access token. One is cached until it expires, and calls that need it at once share one request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::header::{ACCEPT, CONTENT_LENGTH, USER_AGENT};
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper_util::client::legacy::connect::capture_connection;
use policy::{HttpDestination, Issuer};
use protocol::stored_login::seconds_to_use;
use redact::{Redactor, Secret};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OwnedMutexGuard;
use zeroize::Zeroizing;

use super::token_reply::{TokenReply, failure};
use crate::cache::Deadline;
use crate::call::Call;
use crate::clearance::Clearance;
use crate::http::body;
use crate::http::client::{Client, OUR_NAME, whole_body};
use crate::reply_memory::ReplyMemory;
use crate::secrets::Renewal;
use crate::tokens::Token;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const LARGEST_REPLY: usize = 1 << 20;
/// GitHub's tokens last a minute longer, and so do most that name no lifetime.
const USUAL_SECONDS: u32 = 3540;

/// A scheme's own part of the POST to the issuer.
#[derive(Default)]
pub(super) struct TokenRequest {
    pub headers: HeaderMap,
    pub body: Zeroizing<String>,
    /// If it spends a refresh token.
    pub renewal: Option<Renewal>,
}

/// While it is held, the preset's other calls wait for the token.
pub(super) type Slot = OwnedMutexGuard<Option<Arc<Token>>>;

/// `make_request` runs only if there is no good token.
pub(super) async fn current(
    call: &Call<'_>,
    destination: &HttpDestination,
    rejected: Option<&Arc<Token>>,
    make_request: impl Future<Output = Result<TokenRequest>>,
) -> Result<Arc<Token>> {
    let issuer = destination.auth.issuer.as_ref().context("this kind of authentication has no tokens")?;
    let slot = call.tokens.slot(call.target.cache_key).lock_owned().await;
    let token = match good_token(&slot, rejected) {
        Some(token) => token,
        None => {
            let mut request = make_request.await?;
            let (renewal, redactor) = (request.renewal.take(), call.secrets.redactor());
            let read = move |status, body| read_token(status, body, renewal, redactor);
            fetch(call, destination, issuer, request, slot, read).await?
        }
    };
    call.secrets.redact_all_of(&token.redactor);
    Ok(token)
}

pub(super) fn good_token(slot: &Slot, rejected: Option<&Arc<Token>>) -> Option<Arc<Token>> {
    let was_rejected = |token: &Arc<Token>| rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, token));
    Option::clone(slot).filter(|token| !token.expires.has_passed() && !was_rejected(token))
}

/// Sends the request, and puts what `read` makes of the reply into the slot.
pub(super) async fn fetch<Reading: Future<Output = Result<Token>> + Send>(
    call: &Call<'_>,
    destination: &HttpDestination,
    issuer: &Issuer,
    request: TokenRequest,
    mut slot: Slot,
    read: impl FnOnce(StatusCode, Zeroizing<Vec<u8>>) -> Reading + Send + 'static,
) -> Result<Arc<Token>> {
    let client = Client::new(call, destination, &issuer.origin)?;
    let reply = post(client, &issuer.url, request, call.clearance.clone())?;
    // A task of its own: if the call were cancelled halfway, a rotated refresh token would be lost.
    let task = tokio::spawn(async move {
        let (status, body) = reply.await?;
        let token = Arc::new(read(status, body).await?);
        *slot = Some(token.clone());
        anyhow::Ok(token)
    });
    task.await?.with_context(|| format!("the token request to {} failed", issuer.origin.host))
}

/// The one token request, for every grant. Nothing is sent before the future is awaited.
pub(super) fn post(
    client: Client,
    url: &str,
    TokenRequest { headers, body, .. }: TokenRequest,
    clearance: Clearance,
) -> Result<impl Future<Output = Result<(StatusCode, Zeroizing<Vec<u8>>)>> + use<>> {
    let mut request = Request::post(url)
        .header(ACCEPT, "application/json")
        .header(USER_AGENT, OUR_NAME)
        .header(CONTENT_LENGTH, body.len())
        .body(whole_body(body.as_bytes()))?;
    request.headers_mut().extend(headers);
    let exchange = async move {
        // Once the request is out, its reply is awaited even under a lock: the old refresh token is spent.
        let connection = capture_connection(&mut request);
        let has_left = || connection.connection_metadata().is_some();
        read_reply(clearance.guard_until(has_left, client.send(request)).await?).await
    };
    Ok(async { tokio::time::timeout(TIME_LIMIT, exchange).await.context("no answer")? })
}

/// The body is empty if it is too large to be an issuer's.
pub(super) async fn read_reply(response: Response<Incoming>) -> Result<(StatusCode, Zeroizing<Vec<u8>>)> {
    let (head, incoming) = response.into_parts();
    let bytes = body::read(incoming, &head.headers, LARGEST_REPLY, &mut ReplyMemory::default().share(), &|| {}).await?;
    Ok((head.status, Zeroizing::new(bytes.unwrap_or_default())))
}

async fn read_token(
    status: StatusCode,
    body: Zeroizing<Vec<u8>>,
    renewal: Option<Renewal>,
    mut redactor: Redactor,
) -> Result<Token> {
    let reply = if status.is_success() { TokenReply::parse(&body) } else { TokenReply::default() };
    let is_given = |token: &SecretString| !token.expose_secret().trim().is_empty();
    if let Some(renewed) = reply.refresh_token.filter(is_given) {
        redactor.add(Arc::new(Secret::new(renewed.clone())));
        if let Some(renewal) = renewal.filter(|renewal| renewal.current.expose() != renewed.expose_secret()) {
            (renewal.store_new)(renewed).await;
        }
    }
    let Some(access) = reply.access_token.or(reply.token).filter(is_given) else {
        bail!(failure(status.as_u16(), &body, &redactor));
    };
    let access = Arc::new(Secret::new(access));
    redactor.add(access.clone());
    Ok(Token { access, redactor, expires: deadline(reply.expires_in.as_ref().and_then(seconds_to_use)) })
}

/// For a token that lasts this many seconds more, if that is known.
pub(super) fn deadline(seconds: Option<u32>) -> Deadline {
    Deadline::after(Duration::from_secs(seconds.unwrap_or(USUAL_SECONDS).into()))
}
