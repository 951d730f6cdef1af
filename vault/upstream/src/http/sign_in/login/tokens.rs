//! What the code grant and the refresh grant of a login have in common.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use protocol::stored_login::StoredLogin;
use redact::{Redactor, Secret};
use zeroize::Zeroizing;

use crate::http::sign_in::issuer_reply::IssuerReply;
use crate::http::sign_in::token;
use crate::http::sign_in::token_request::{ClientCredentials, TokenRequest};
use crate::secrets::Secrets;
use crate::tokens::Token;

/// A form of `fields`, from the login's client. A field with an empty value is left out.
pub(super) fn request(login: &StoredLogin, secrets: &Secrets, fields: &[(&str, &str)]) -> Result<TokenRequest> {
    let fields: Vec<(&str, &str)> = fields.iter().copied().filter(|(_, value)| !value.is_empty()).collect();
    let client = ClientCredentials {
        id: &login.client_id,
        secret: login.client_secret.as_ref().map(|secret| secret.as_str()),
        secret_in_body: login.secret_in_body,
    };
    TokenRequest::form(&fields, &client, secrets)
}

/// Puts the tokens of the issuer's reply into `login`. A new refresh token is put there even if this fails.
pub(super) fn update(login: &mut StoredLogin, reply: &IssuerReply, redactor: &Redactor) -> Result<()> {
    let issued = reply.tokens();
    if issued.refresh.is_some() {
        login.refresh_token = issued.refresh;
    }
    let Some(access_token) = issued.access else {
        bail!("status {}, {:?}", reply.status.as_u16(), reply.explanation(redactor));
    };
    ensure!(issued.is_bearer, "the token is not of the type Bearer, and no other is known");
    login.access_token = access_token;
    login.expires_at = issued.seconds_to_use.map(|seconds| Timestamp::now().as_second() + i64::from(seconds));
    Ok(())
}

/// The token's redactor knows all of the login's secrets, and all that `redactor` knew.
pub(super) fn token_of(login: &StoredLogin, mut redactor: Redactor) -> Token {
    let secret = |text: &Zeroizing<String>| Arc::new(Secret::new(text.as_str().into()));
    let access = secret(&login.access_token);
    redactor.add(access.clone());
    for other in login.refresh_token.iter().chain(&login.client_secret) {
        redactor.add(secret(other));
    }
    let seconds_left = |at: i64| at.saturating_sub(Timestamp::now().as_second()).clamp(0, u32::MAX.into()) as u32;
    Token { access, redactor, expires: token::deadline(login.expires_at.map(seconds_left)) }
}
