//! Trading the code for the first tokens.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use policy::url_encoded;
use protocol::stored_login::{FORMAT, StoredLogin, seconds_to_use};
use reqwest::Method;
use serde::Deserialize;
use zeroize::Zeroizing;

use super::authorization::Authorization;
use super::client::Client;
use super::requests::{Reply, Requests, fetch, shown};

/// RFC 6749's and RFC 8707's.
const ERRORS: [&str; 7] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
    "invalid_target",
];

#[derive(Deserialize)]
struct Tokens {
    access_token: Zeroizing<String>,
    token_type: Option<String>,
    refresh_token: Option<Zeroizing<String>>,
    expires_in: Option<serde_json::Value>,
}

/// `url` is the server's.
pub async fn redeem(
    requests: &Requests<'_>,
    url: &str,
    authorization: &Authorization<'_>,
    client: Client,
    code: &str,
) -> Result<StoredLogin> {
    let service = authorization.service;
    let (token_url, _) = requests.checked(&service.metadata.token_endpoint)?;
    let mut request = requests.begin(Method::POST, token_url.as_str())?;
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", &authorization.verifier),
        ("redirect_uri", &authorization.redirect),
        ("resource", &service.resource),
    ];
    match &client.secret {
        None => form.push(("client_id", &client.id)),
        Some(secret) if client.secret_in_body => form.extend([("client_id", &*client.id), ("client_secret", secret)]),
        Some(secret) => request = request.basic_auth(url_encoded(&client.id), Some(url_encoded(secret))),
    }
    let reply = fetch(request.form(&form)).await?;
    let tokens = reply.parse().filter(|tokens: &Tokens| !tokens.access_token.trim().is_empty());
    let tokens = tokens.with_context(|| {
        format!("the service gave no token ({}). Check the server's `auth`, and try again", refusal(&reply, &client))
    })?;
    let kind = tokens.token_type.as_deref().unwrap_or("bearer");
    ensure!(
        kind.eq_ignore_ascii_case("bearer"),
        "the token is of the type `{}`, and only Bearer is known",
        shown(kind)
    );

    let seconds = tokens.expires_in.as_ref().and_then(seconds_to_use);
    Ok(StoredLogin {
        format: FORMAT,
        url: url.to_owned(),
        resource: service.resource.clone(),
        token_url: token_url.into(),
        client_id: client.id,
        client_secret: client.secret,
        secret_in_body: client.secret_in_body,
        access_token: tokens.access_token,
        refresh_token: tokens.refresh_token.filter(|token| !token.trim().is_empty()),
        expires_at: seconds.map(|seconds| Timestamp::now().as_second() + i64::from(seconds)),
    })
}

/// An issuer's own words could repeat the client's secret, and an agent may be the one who runs this.
fn refusal(reply: &Reply, client: &Client) -> String {
    if client.secret.is_none() {
        return reply.refusal();
    }
    let error = ERRORS.into_iter().find(|known| *known == reply.text_of("error"));
    format!("status {}, {}", reply.status.as_u16(), error.unwrap_or("no known error"))
}
