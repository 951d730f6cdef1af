//! The tokens that `server login` has stored. All sessions of a server share them, and any of them may refresh.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use policy::{Destination, Issuer, McpDestination, Remote};
use protocol::failure::Failure;
use protocol::stored_login::StoredLogin;
use redact::Redactor;

use super::tokens::{self, token_of};
use crate::call::Call;
use crate::http::sign_in::issuer_reply::IssuerReply;
use crate::http::sign_in::token::{self, Slot};
use crate::secrets::{Renewal, UnwritableStore};
use crate::tokens::Token;

/// `name` is that of the secret that holds the login.
pub(crate) async fn current(call: &Call<'_>, name: &str, rejected: Option<&Arc<Token>>) -> Result<Arc<Token>> {
    let Destination::Mcp(McpDestination::Remote(remote)) = &call.target.preset.destination else {
        bail!("only a remote server has a login");
    };
    let slot = call.tokens.slot(call.target.cache_key).lock_owned().await;
    let token = match token::usable_token(&slot, rejected) {
        Some(token) => token,
        None => {
            // Read anew under the lock: another session may have refreshed, and so spent the refresh token we know.
            let renewal = call.renewer.begin(name).await?;
            let entry = call.target.preset.rules.entry();
            let server = entry.name();
            stored_or_refreshed(call, remote, renewal, slot, rejected).await.map_err(|error| {
                if error.is::<UnwritableStore>() {
                    return error;
                }
                let mut failure = Failure::from(error);
                failure.reason += &format!(". The user can sign in again with `mcp-warden server login {server}`");
                failure.into()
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
    let fields = [("grant_type", "refresh_token"), ("refresh_token", refresh_token), ("resource", &login.resource)];
    call.renewer.check_store().await.context(UnwritableStore)?;
    let request = tokens::request(&login, call.secrets, &fields)?;
    let redactor = call.secrets.redactor();
    let accept = move |reply| store_refreshed(reply, login, renewal, redactor);
    token::fetch(call, &remote.http, &issuer, request, slot, accept).await
}

/// `old_keys` are still redacted afterwards, since a token can outlive its refresh.
async fn store_refreshed(
    reply: IssuerReply,
    mut login: StoredLogin,
    renewal: Renewal,
    old_keys: Redactor,
) -> Result<Token> {
    let updated = tokens::update(&mut login, &reply, &old_keys);
    // A new refresh token has spent the old one, even if the reply is of no other use.
    if updated.is_ok() || reply.tokens().refresh.is_some() {
        (renewal.store_new)(login.to_text().into()).await;
    }
    updated.map(|()| token_of(&login, old_keys))
}
