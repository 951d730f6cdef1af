//! The tokens that `server login` has stored. All sessions of a server share them, and any of them may refresh.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::StatusCode;
use jiff::Timestamp;
use policy::{Destination, Issuer, McpDestination, Remote, server_of, url_encoded};
use protocol::stored_login::{StoredLogin, seconds_to_use};
use redact::{Redactor, Secret};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use super::oauth;
use super::token::{self, Slot, TokenRequest};
use super::token_reply::{TokenReply, explanation};
use crate::call::Call;
use crate::secrets::Renewal;
use crate::tokens::Token;

/// `name` is that of the secret that holds the login.
pub(super) async fn current(call: &Call<'_>, name: &str, rejected: Option<&Arc<Token>>) -> Result<Arc<Token>> {
    let Destination::Mcp(McpDestination::Remote(remote)) = &call.target.preset.destination else {
        bail!("only a remote server has a login");
    };
    let slot = call.tokens.slot(call.target.cache_key).lock_owned().await;
    let token = match token::good_token(&slot, rejected) {
        Some(token) => token,
        None => {
            // Read anew under the lock: another session may have refreshed, and so spent the refresh token we know.
            let renewal = call.renewer.begin(name).await?;
            let server = server_of(call.target.preset.name());
            stored_or_refreshed(call, remote, renewal, slot, rejected).await.map_err(|error| {
                anyhow!("{error:#}. The user can sign in again with `mcp-warden server login {server}`")
            })?
        }
    };
    call.secrets.redact_all_of(&token.redactor);
    Ok(token)
}

async fn stored_or_refreshed(
    call: &Call<'_>,
    remote: &Remote,
    renewal: Renewal,
    mut slot: Slot,
    rejected: Option<&Arc<Token>>,
) -> Result<Arc<Token>> {
    let login = StoredLogin::parse(renewal.current.expose()).context("the stored login cannot be read")?;
    ensure!(login.url == remote.url, "the stored login is for another `url`, so its tokens are not sent");
    let stored = token_of(&login, Redactor::default());
    call.secrets.redact_all_of(&stored.redactor);

    let was_rejected = rejected.is_some_and(|rejected| rejected.access.expose() == stored.access.expose());
    let refresh_token = match &login.refresh_token {
        Some(refresh_token) if was_rejected || stored.expires.has_passed() => refresh_token,
        None if was_rejected => bail!("the server refuses the token (status 401), and gave none to refresh it with"),
        _ => return Ok(slot.insert(Arc::new(stored)).clone()),
    };
    let origin = remote.http.origin.of_referral(&login.token_url);
    let origin = origin.map_err(|problem| anyhow!("the stored login's token endpoint {problem}"))?;
    let issuer = Issuer { url: login.token_url.clone(), origin };
    let request = refresh_request(call, &login, refresh_token)?;
    let redactor = call.secrets.redactor();
    let read = move |status, body| store_refreshed(status, body, login, renewal, redactor);
    token::fetch(call, &remote.http, &issuer, request, slot, read).await
}

fn refresh_request(call: &Call<'_>, login: &StoredLogin, refresh_token: &str) -> Result<TokenRequest> {
    let (refresh_token, resource) = (url_encoded(refresh_token), url_encoded(&login.resource));
    let body = Zeroizing::new(format!("grant_type=refresh_token&refresh_token={refresh_token}&resource={resource}"));
    let mut request = TokenRequest { body, ..TokenRequest::default() };
    let secret = login.client_secret.as_ref().map(|secret| secret.as_str());
    oauth::name_the_client(&mut request, call.secrets, &login.client_id, secret, login.secret_in_body)?;
    Ok(request)
}

/// `old_keys` are still redacted afterwards, since a token can outlive its refresh.
async fn store_refreshed(
    status: StatusCode,
    body: Zeroizing<Vec<u8>>,
    mut login: StoredLogin,
    renewal: Renewal,
    old_keys: Redactor,
) -> Result<Token> {
    let reply = if status.is_success() { TokenReply::parse(&body) } else { TokenReply::default() };
    let given = |token: Option<SecretString>| {
        token.map(|token| Zeroizing::new(token.expose_secret().trim().to_owned())).filter(|token| !token.is_empty())
    };
    let Some(access_token) = given(reply.access_token) else {
        bail!("status {}, {:?}", status.as_u16(), explanation(&body, &old_keys));
    };
    login.access_token = access_token;
    login.refresh_token = given(reply.refresh_token).or(login.refresh_token);
    let seconds = reply.expires_in.as_ref().and_then(seconds_to_use);
    login.expires_at = seconds.map(|seconds| Timestamp::now().as_second() + i64::from(seconds));
    (renewal.store_new)(login.to_text().into()).await.context("cannot store the new tokens")?;
    Ok(token_of(&login, old_keys))
}

fn token_of(login: &StoredLogin, mut redactor: Redactor) -> Token {
    let secret = |text: &Zeroizing<String>| Arc::new(Secret::new(text.as_str().into()));
    let access = secret(&login.access_token);
    redactor.add(access.clone());
    for other in login.refresh_token.iter().chain(&login.client_secret) {
        redactor.add(secret(other));
    }
    let seconds_left = |at: i64| at.saturating_sub(Timestamp::now().as_second()).clamp(0, u32::MAX.into()) as u32;
    Token { access, redactor, expires: token::deadline(login.expires_at.map(seconds_left)) }
}
