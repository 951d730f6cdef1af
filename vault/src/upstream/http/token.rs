//! Access tokens, from OAuth 2 or a GitHub App. One is kept until it expires, and calls that need it at once share one request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::request::Builder;
use hyper_util::client::legacy::connect::capture_connection;
use protocol::config::{Auth, GithubApp, HttpTarget, OAuth2};
use protocol::policy::url_encoded;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use zeroize::Zeroizing;

use super::client::{Client, basic, credential};
use super::{OUR_NAME, reply};
use crate::catalog::Entry;
use crate::kept::Deadline;
use crate::permit::{Permit, Rotating};
use crate::redact::{Redactor, Secret};
use crate::room::Room;
use crate::watch::Watch;

const TIME_LIMIT: Duration = Duration::from_secs(20);
/// GitHub's tokens last this long, and so do most that name no lifetime.
const USUAL_SECONDS: u64 = 3600;

pub(crate) type TokenSlot = Arc<tokio::sync::Mutex<Option<Arc<Token>>>>;

pub(crate) struct Token {
    pub access: Arc<Secret>,
    /// It and all that went into getting it.
    redactor: Redactor,
    pub expires: Deadline,
}

#[derive(Default, Deserialize)]
struct Grant {
    access_token: Option<SecretString>,
    /// GitHub's name for it.
    token: Option<SecretString>,
    refresh_token: Option<SecretString>,
    /// A number, or from some servers its digits in quotes.
    expires_in: Option<serde_json::Value>,
}

/// `rejected` is a token that the upstream has just refused.
pub(super) async fn current(
    permit: &Permit<'_>,
    entry: &Entry,
    target: &HttpTarget,
    rejected: Option<&Arc<Token>>,
) -> Result<Option<Arc<Token>>> {
    let Some(issuer) = target.auth.issuer() else { return Ok(None) };
    let mut slot = permit.session.vault.token_slot(&permit.standing, entry.preset.name()).lock_owned().await;
    let is_good = |token: &Arc<Token>| {
        !token.expires.has_passed() && !rejected.is_some_and(|rejected| Arc::ptr_eq(rejected, token))
    };
    let token = if let Some(token) = slot.clone().filter(is_good) {
        token
    } else {
        let client = Client::new(permit, entry, target, &issuer.origin).await?;
        let request = http::Request::post(&issuer.url).header(ACCEPT, "application/json").header(USER_AGENT, OUR_NAME);
        let (request, form, rotating) = match &target.auth {
            Auth::OAuth2(oauth) => oauth_request(permit, oauth, request).await?,
            Auth::GithubApp(app) => (
                request.header(AUTHORIZATION, credential("Bearer ", &*assertion(permit, app).await?)?),
                Zeroizing::default(),
                None,
            ),
            _ => bail!("this kind of authentication has no tokens"),
        };
        // A task of its own: if the call were cancelled halfway, a rotated refresh token would be lost.
        let fetching = fetch(client, request, form, rotating, permit.redactor(), permit.watch.clone());
        let task = tokio::spawn(async move { anyhow::Ok(slot.insert(Arc::new(fetching.await?)).clone()) });
        task.await?.with_context(|| format!("the token request to {} failed", issuer.origin.host))?
    };
    permit.redact_also(&token.redactor);
    Ok(Some(token))
}

async fn oauth_request(
    permit: &Permit<'_>,
    oauth: &OAuth2,
    request: Builder,
) -> Result<(Builder, Zeroizing<String>, Option<Rotating>)> {
    let mut request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let rotating = match &oauth.refresh_token {
        Some(name) => Some(permit.rotating(name).await?),
        None => None,
    };
    let mut form = Zeroizing::new(match &rotating {
        Some(rotating) => {
            format!("grant_type=refresh_token&refresh_token={}", url_encoded(rotating.current.expose().trim()))
        }
        None => "grant_type=client_credentials".to_owned(),
    });
    if !oauth.scopes.is_empty() {
        *form += &format!("&scope={}", url_encoded(&oauth.scopes.join(" ")));
    }
    let id = url_encoded(&oauth.client_id).to_string();
    // RFC 6749 has both form-encoded, also inside a Basic pair.
    let secret = permit
        .optional_secret(oauth.client_secret.as_deref())
        .await?
        .map(|secret| permit.derived(url_encoded(secret.expose().trim()).to_string().into()));
    match secret {
        Some(secret) if !oauth.secret_in_body => request = request.header(AUTHORIZATION, basic(permit, &id, &secret)?),
        Some(secret) => *form += &Zeroizing::new(format!("&client_id={id}&client_secret={}", secret.expose())),
        None => *form += &format!("&client_id={id}"),
    }
    Ok((request, form, rotating))
}

/// The app's short-lived JWT. It is dated a minute back, for clocks that differ.
async fn assertion(permit: &Permit<'_>, app: &GithubApp) -> Result<Arc<Secret>> {
    let key = match PrivateKeyDer::from_pem_slice(permit.secret(&app.private_key).await?.expose().as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    };
    let key = key.with_context(|| format!("the secret `{}` is not an RSA private key in PEM form", app.private_key))?;
    let now = jiff::Timestamp::now().as_second();
    let claims = serde_json::json!({"iss": app.app_id, "iat": now - 60, "exp": now + 300}).to_string();
    let signed = [r#"{"alg":"RS256","typ":"JWT"}"#, &claims].map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature)
        .ok()
        .context("cannot sign")?;
    let signature = permit.derived(URL_SAFE_NO_PAD.encode(signature).into());
    Ok(permit.derived(format!("{signed}.{}", signature.expose()).into()))
}

async fn fetch(
    client: Client,
    request: Builder,
    form: Zeroizing<String>,
    rotating: Option<Rotating>,
    mut redactor: Redactor,
    watch: Watch,
) -> Result<Token> {
    let exchange = async {
        let request = request.header(http::header::CONTENT_LENGTH, form.len());
        let mut request = request.body(form.as_str().to_owned().into())?;
        // Once the request is out, its reply is awaited even under a lock: the old refresh token is spent.
        let connection = capture_connection(&mut request);
        let has_left = || connection.connection_metadata().is_some();
        let (head, body) = watch.guard_until(has_left, client.send(request)).await??.into_parts();
        anyhow::Ok((
            head.status,
            Zeroizing::new(
                reply::read_body(body, &head.headers, 1 << 20, &mut Room::default().share()).await?.unwrap_or_default(),
            ),
        ))
    };
    let (status, body) = tokio::time::timeout(TIME_LIMIT, exchange).await.context("no answer")??;
    let grant = serde_json::from_slice::<Grant>(&body).ok().filter(|_| status.is_success()).unwrap_or_default();
    let is_given = |token: &SecretString| !token.expose_secret().trim().is_empty();
    if let Some(renewed) = grant.refresh_token.filter(is_given) {
        redactor.add(Arc::new(Secret::new(renewed.clone())));
        if let Some(rotating) = rotating {
            rotating.replace(renewed).await.context("cannot store the new refresh token")?;
        }
    }
    let Some(access) = grant.access_token.or(grant.token).filter(is_given) else {
        bail!(failure(status.as_u16(), &body, &redactor));
    };
    let seconds = grant
        .expires_in
        .and_then(|seconds| seconds.to_string().trim_matches('"').parse::<f64>().ok())
        .map_or(USUAL_SECONDS, |seconds| seconds as u64)
        .min(30 * 86_400);
    let access = Arc::new(Secret::new(access));
    redactor.add(access.clone());
    Ok(Token { access, redactor, expires: Deadline::after(Duration::from_secs(seconds - (seconds / 10).min(60))) })
}

/// Quotes only the fields that explain an error: a reply that we cannot use may still hold a token.
fn failure(status: u16, body: &[u8], redactor: &Redactor) -> String {
    let reply: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    let said: Vec<&str> =
        ["error", "error_description", "message"].iter().filter_map(|key| reply[key].as_str()).collect();
    let cure = match status {
        429 | 500.. => "Try again later",
        400 | 401 | 403 => "Check the preset's `auth`, and store fresh credentials if they were revoked",
        _ if said.is_empty() => "The reply is not JSON with an access token. Check `token_url` or `api_url`",
        _ => "Check the preset's `auth`",
    };
    format!("status {status}, {:?}. {cure}", redactor.scrub(&said.join(": ")))
}
