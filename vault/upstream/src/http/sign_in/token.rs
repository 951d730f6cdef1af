//! Getting an access token. A token is cached until it expires, and calls that need it at once share one request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use policy::{HttpDestination, Issuer};
use protocol::failure::{Code, Failure};
use redact::{Redactor, Secret};
use tokio::sync::OwnedMutexGuard;

use super::issuer_reply::IssuerReply;
use super::token_request::TokenRequest;
use crate::cache::Deadline;
use crate::call::Call;
use crate::http::client::Client;
use crate::secrets::Renewal;
use crate::tokens::Token;

/// GitHub's tokens last a minute longer, and so do most that name no lifetime.
const DEFAULT_SECONDS: u32 = 3540;

/// What a preset's scheme trades for an access token.
pub(super) struct PresetGrant {
    pub request: TokenRequest,
    /// Set if the request spends a refresh token, whose successor must be stored.
    pub renewal: Option<Renewal>,
}

/// A preset's cached token. While the slot is held, the preset's other calls wait.
pub(super) type Slot = OwnedMutexGuard<Option<Arc<Token>>>;

/// `make_grant` runs only if no usable token is cached.
pub(super) async fn current(
    call: &Call<'_>,
    destination: &HttpDestination,
    rejected: Option<&Arc<Token>>,
    make_grant: impl Future<Output = Result<PresetGrant>>,
) -> Result<Arc<Token>> {
    let issuer = destination.auth.issuer().context("this kind of authentication has no tokens")?;
    let slot = call.tokens.slot(call.target.cache_key).lock_owned().await;
    let token = match usable_token(&slot, rejected) {
        Some(token) => token,
        None => {
            let PresetGrant { request, renewal } = make_grant.await?;
            let redactor = call.secrets.redactor();
            fetch(call, destination, issuer, request, slot, move |reply| accept(reply, renewal, redactor)).await?
        }
    };
    call.secrets.redact_all_of(&token.redactor);
    Ok(token)
}

/// The cached token, unless it has expired or is the one that the upstream has just `rejected`.
pub(super) fn usable_token(slot: &Slot, rejected: Option<&Arc<Token>>) -> Option<Arc<Token>> {
    let token = slot.as_ref()?;
    let was_rejected = rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, token));
    (!was_rejected && !token.expires.has_passed()).then(|| token.clone())
}

/// Sends the request, and caches the token that `accept` makes of the reply. `accept` also stores what must be stored.
pub(super) async fn fetch<Accepting: Future<Output = Result<Token>> + Send>(
    call: &Call<'_>,
    destination: &HttpDestination,
    issuer: &Issuer,
    request: TokenRequest,
    mut slot: Slot,
    accept: impl FnOnce(IssuerReply) -> Accepting + Send + 'static,
) -> Result<Arc<Token>> {
    let client = Client::new(call, destination, &issuer.origin)?;
    let (url, clearance) = (issuer.url.clone(), call.clearance.clone());
    // A task of its own: if the call were cancelled halfway, a rotated refresh token would be lost.
    let task = tokio::spawn(async move {
        let reply = request.send(&client, &url, clearance).await?;
        let token = Arc::new(accept(reply).await?);
        *slot = Some(token.clone());
        anyhow::Ok(token)
    });
    let token = task.await?.with_context(|| format!("the token request to {} failed", issuer.origin.host));
    Ok(token.map_err(|error| Failure::from(error).if_fault_then(Code::LoginFailed))?)
}

/// Stores a rotated refresh token first, even if the reply then proves to have no access token.
async fn accept(reply: IssuerReply, renewal: Option<Renewal>, mut redactor: Redactor) -> Result<Token> {
    let issued = reply.tokens();
    if let Some(refresh_token) = issued.refresh {
        redactor.add(Arc::new(Secret::new(refresh_token.as_str().into())));
        if let Some(renewal) = renewal.filter(|renewal| renewal.current.expose() != refresh_token.as_str()) {
            (renewal.store_new)(refresh_token.as_str().into()).await;
        }
    }
    let Some(access) = issued.access else { bail!(why_no_token(&reply, &redactor)) };
    let access = Arc::new(Secret::new(access.as_str().into()));
    redactor.add(access.clone());
    Ok(Token { access, redactor, expires: deadline(issued.seconds_to_use) })
}

/// The issuer's own explanation, and the fix.
fn why_no_token(reply: &IssuerReply, redactor: &Redactor) -> String {
    let (status, explanation) = (reply.status.as_u16(), reply.explanation(redactor));
    let fix = match status {
        429 | 500.. => "Try again later",
        400 | 401 | 403 => "Check the preset's `auth`, and store fresh credentials if they were revoked",
        _ if explanation.is_empty() => {
            "The reply is not JSON or a form with an access token. Check `token_url` or `api_url`"
        }
        _ => "Check the preset's `auth`",
    };
    format!("status {status}, {explanation:?}. {fix}")
}

/// When a token expires that may be used for `seconds` more. `None` is a token whose issuer named no lifetime.
pub(super) fn deadline(seconds: Option<u32>) -> Deadline {
    Deadline::after(Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).into()))
}
