//! Having the issuer revoke a login's tokens (RFC 7009).

use anyhow::{Context, Result, ensure};
use protocol::stored_login::StoredLogin;
use redact::{Redactor, Secret};

use super::requests::LoginCall;
use super::tokens;

/// `stored` is the secret that holds the login.
pub async fn revoke(call: &LoginCall<'_>, stored: &Secret) -> Result<()> {
    let login = StoredLogin::parse(stored.expose()).context("the stored login cannot be read")?;
    call.secrets.redact_all_of(&tokens::token_of(&login, Redactor::default()).redactor);
    let endpoint = login.revocation_url.as_ref().context("the login knows of no revocation endpoint")?;
    let revoke_one = async |token: &str, kind: &str| {
        let request = tokens::request(&login, call.secrets, &[("token", token), ("token_type_hint", kind)])?;
        let reply = call.post_form(endpoint, request).await?;
        ensure!(reply.status.is_success(), "the issuer refused ({})", call.refusal_in(&reply));
        Ok(())
    };
    let Some(refresh_token) = &login.refresh_token else {
        return revoke_one(&login.access_token, "access_token").await;
    };
    revoke_one(refresh_token, "refresh_token").await?;
    // An issuer need not be able to revoke an access token, which soon expires.
    let _ = revoke_one(&login.access_token, "access_token").await;
    Ok(())
}
