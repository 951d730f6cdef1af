//! OAuth 2's token request, for the client credentials and refresh token grants.

use anyhow::Result;
use http::HeaderValue;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use policy::{OAuth2, url_encoded};
use zeroize::Zeroizing;

use super::token::TokenRequest;
use crate::call::Call;
use crate::http::credential;

pub(super) async fn token_request(call: &Call<'_>, oauth: &OAuth2) -> Result<TokenRequest> {
    let mut request = TokenRequest::default();
    request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    match &oauth.refresh_token {
        Some(name) => {
            let renewal = call.renewer.begin(name).await?;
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
    // RFC 6749 has both form-encoded, also inside a Basic pair.
    let id = url_encoded(&oauth.client_id).to_string();
    let Some(secret) = call.secrets.get_optional(oauth.client_secret.as_deref())? else {
        *request.body += &format!("&client_id={id}");
        return Ok(request);
    };
    let secret = call.secrets.derived(url_encoded(secret.expose().trim()).to_string());
    if oauth.secret_in_body {
        *request.body += &Zeroizing::new(format!("&client_id={id}&client_secret={}", secret.expose()));
    } else {
        request.headers.insert(AUTHORIZATION, credential::basic(call.secrets, &id, &secret)?);
    }
    Ok(request)
}
