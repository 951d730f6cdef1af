//! What the code grant and the refresh grant of a login have in common.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use http::StatusCode;
use jiff::Timestamp;
use policy::url_encoded;
use protocol::stored_login::{StoredLogin, seconds_to_use};
use redact::{Redactor, Secret};
use secrecy::{ExposeSecret, SecretString};
use zeroize::Zeroizing;

use crate::http::sign_in::oauth;
use crate::http::sign_in::token::{self, TokenRequest};
use crate::http::sign_in::token_reply::{TokenReply, explanation};
use crate::secrets::Secrets;
use crate::tokens::Token;

/// A form of `fields`, in the name of the login's client. A field with an empty value is left out.
pub(super) fn request(login: &StoredLogin, secrets: &Secrets, fields: &[(&str, &str)]) -> Result<TokenRequest> {
    let mut request = TokenRequest::default();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        let separator = if request.body.is_empty() { "" } else { "&" };
        *request.body += &Zeroizing::new(format!("{separator}{name}={}", url_encoded(value)));
    }
    let secret = login.client_secret.as_ref().map(|secret| secret.as_str());
    oauth::name_the_client(&mut request, secrets, &login.client_id, secret, login.secret_in_body)?;
    Ok(request)
}

/// Puts the tokens of the issuer's reply into `login`.
pub(super) fn take(login: &mut StoredLogin, status: StatusCode, body: &[u8], redactor: &Redactor) -> Result<()> {
    let reply = if status.is_success() { TokenReply::parse(body) } else { TokenReply::default() };
    let given = |token: Option<SecretString>| {
        token.map(|token| Zeroizing::new(token.expose_secret().trim().to_owned())).filter(|token| !token.is_empty())
    };
    let Some(access_token) = given(reply.access_token) else {
        bail!("status {}, {:?}", status.as_u16(), explanation(body, redactor));
    };
    ensure!(
        reply.token_type.is_none_or(|kind| kind.eq_ignore_ascii_case("bearer")),
        "the token is not of the type Bearer, and no other is known"
    );
    login.access_token = access_token;
    login.refresh_token = given(reply.refresh_token).or(login.refresh_token.take());
    let seconds = reply.expires_in.as_ref().and_then(seconds_to_use);
    login.expires_at = seconds.map(|seconds| Timestamp::now().as_second() + i64::from(seconds));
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
