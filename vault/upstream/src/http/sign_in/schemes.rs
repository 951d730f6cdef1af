//! The table of sign-in schemes.

use std::sync::Arc;

use anyhow::{Context, Result};
use http::header::AUTHORIZATION;
use http::{HeaderName, Request};
use policy::{HttpDestination, Scheme, SecretHeader, url_encoded};
use zeroize::Zeroizing;

use super::{aws, github_app, login, oauth, token};
use crate::call::Call;
use crate::http::credential;
use crate::http::outgoing::Outgoing;
use crate::secrets::Secrets;
use crate::tokens::Token;

/// The access token, for a scheme that has them. `rejected` is a token that the upstream has just refused.
pub(crate) async fn token(
    call: &Call<'_>,
    destination: &HttpDestination,
    rejected: Option<&Arc<Token>>,
) -> Result<Option<Arc<Token>>> {
    let token = match &destination.auth {
        Scheme::OAuth2(oauth) => token::current(call, destination, rejected, oauth::grant(call, oauth)).await?,
        Scheme::GithubApp(app) => {
            token::current(call, destination, rejected, async { github_app::grant(call.secrets, app) }).await?
        }
        Scheme::Login { secret } => login::refresh::current(call, secret, rejected).await?,
        _ => return Ok(None),
    };
    Ok(Some(token))
}

/// Puts the credential into `request`, which was built from `outgoing`.
pub(in crate::http) fn sign<B>(
    secrets: &Secrets,
    destination: &HttpDestination,
    token: Option<&Token>,
    outgoing: &Outgoing<'_>,
    request: &mut Request<B>,
) -> Result<()> {
    let scheme = &destination.auth;
    match scheme {
        Scheme::None => {}
        Scheme::Headers(all) => {
            for SecretHeader { name, prefix, secret } in all {
                let value = credential::after_prefix(prefix, secrets.get(secret)?)?;
                request.headers_mut().insert(HeaderName::try_from(name)?, value);
            }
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
        Scheme::Path { prefix, secret } => {
            *request.uri_mut() =
                credential::in_path(&destination.base_url, prefix, secrets.get(secret)?, outgoing.head)?;
        }
        Scheme::OAuth2(_) | Scheme::GithubApp(_) | Scheme::Login { .. } => {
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
