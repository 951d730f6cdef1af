//! The table of sign-in schemes.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, Request, StatusCode};
use policy::{HttpDestination, Scheme, url_encoded};
use zeroize::Zeroizing;

use super::{aws, github_app, oauth, token};
use crate::call::Call;
use crate::http::credential;
use crate::http::outgoing::Outgoing;
use crate::secrets::Secrets;
use crate::tokens::Token;

/// The access token, for a scheme that has them. `rejected` is one that the upstream has just refused.
pub(crate) async fn token(
    call: &Call<'_>,
    destination: &HttpDestination,
    rejected: Option<&Arc<Token>>,
) -> Result<Option<Arc<Token>>> {
    let token = match &destination.auth.scheme {
        Scheme::OAuth2(oauth) => token::current(call, destination, rejected, oauth::token_request(call, oauth)).await?,
        Scheme::GithubApp(app) => {
            token::current(call, destination, rejected, async { github_app::token_request(call.secrets, app) }).await?
        }
        _ => return Ok(None),
    };
    Ok(Some(token))
}

/// Puts the credential into `request`, which was built from `outgoing`.
pub(in crate::http) fn sign<B>(
    secrets: &Secrets,
    scheme: &Scheme,
    token: Option<&Token>,
    outgoing: &Outgoing<'_>,
    request: &mut Request<B>,
) -> Result<()> {
    match scheme {
        Scheme::None => {}
        Scheme::Header { name, prefix, secret } => {
            let value = credential::after_prefix(prefix, secrets.get(secret)?)?;
            request.headers_mut().insert(HeaderName::try_from(name)?, value);
        }
        Scheme::Basic { username, secret } => {
            request.headers_mut().insert(AUTHORIZATION, credential::basic(secrets, username, secrets.get(secret)?)?);
        }
        Scheme::Query { name, secret } => {
            let separator = if outgoing.head.query.is_empty() { '?' } else { '&' };
            let value = url_encoded(secrets.get(secret)?.expose().trim());
            let url = Zeroizing::new(format!("{}{separator}{}={value}", request.uri(), url_encoded(name)));
            *request.uri_mut() = url.parse()?;
        }
        Scheme::OAuth2(_) | Scheme::GithubApp(_) => {
            let token = token.context("there is no access token")?;
            let value = match scheme {
                // GitHub's git endpoints take a token only as a password.
                Scheme::GithubApp(_) if outgoing.is_git => credential::basic(secrets, "x-access-token", &token.access)?,
                _ => credential::bearer(&token.access)?,
            };
            request.headers_mut().insert(AUTHORIZATION, value);
        }
        Scheme::AwsSigV4(aws) => aws::sign(secrets, aws, outgoing, request)?,
    }
    Ok(())
}

/// Whether a reply refuses the credential. `body` is its text, or the start of that, where it is at hand.
pub(in crate::http) fn was_refused(
    scheme: &Scheme,
    status: StatusCode,
    headers: &HeaderMap,
    body: Option<&str>,
) -> bool {
    status == StatusCode::UNAUTHORIZED
        || matches!(scheme, Scheme::AwsSigV4(aws) if aws::was_refused(aws, status, headers, body))
}
