//! OAuth 2's token request, for the client credentials and refresh token grants.

use anyhow::{Context, Result};
use http::HeaderValue;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use policy::{OAuth2, url_encoded};
use zeroize::Zeroizing;

use super::token::TokenRequest;
use crate::call::Call;
use crate::http::credential;
use crate::secrets::{Secrets, UnwritableStore};

pub(super) async fn token_request(call: &Call<'_>, oauth: &OAuth2) -> Result<TokenRequest> {
    let mut request = TokenRequest::default();
    match &oauth.refresh_token {
        Some(name) => {
            let renewal = call.renewer.begin(name).await?;
            call.renewer.check_store().await.context(UnwritableStore)?;
            let current = call.secrets.redact(renewal.current.clone());
            let token = url_encoded(current.expose().trim());
            request.body = Zeroizing::new(format!("grant_type=refresh_token&refresh_token={token}"));
            request.renewal = Some(renewal);
        }
        None => request.body.push_str("grant_type=client_credentials"),
    }
    if !oauth.scopes.is_empty() {
        *request.body += &format!("&scope={}", url_encoded(&oauth.scopes.join(" ")));
    }
    for (name, value) in &oauth.parameters {
        *request.body += &format!("&{}={}", url_encoded(name), url_encoded(value));
    }
    let secret = call.secrets.get_optional(oauth.client_secret.as_deref())?.map(|secret| secret.expose());
    name_the_client(&mut request, call.secrets, &oauth.client_id, secret, oauth.secret_in_body)?;
    Ok(request)
}

/// Ends the form, and adds the client's secret if it has one.
pub(super) fn name_the_client(
    request: &mut TokenRequest,
    secrets: &Secrets,
    id: &str,
    secret: Option<&str>,
    secret_in_body: bool,
) -> Result<()> {
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    // RFC 6749 has both form-encoded, also inside a Basic pair.
    let id = url_encoded(id).to_string();
    let Some(secret) = secret else {
        *request.body += &format!("&client_id={id}");
        return Ok(());
    };
    let secret = secrets.derived(url_encoded(secret.trim()).to_string());
    if secret_in_body {
        *request.body += &Zeroizing::new(format!("&client_id={id}&client_secret={}", secret.expose()));
    } else {
        request.headers.insert(AUTHORIZATION, credential::basic(secrets, &id, &secret)?);
    }
    Ok(())
}
