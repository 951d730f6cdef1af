//! The authorization code grant: the link that the user opens, and trading what the browser brings back for tokens.

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use protocol::login::{AuthorizationResponse, Link};
use protocol::stored_login::{FORMAT, StoredLogin};
use ring::digest::{SHA256, digest};
use zeroize::Zeroizing;

use super::discovery::{Service, discover};
use super::registration::OAuthClient;
use super::requests::LoginCall;
use super::tokens;
use crate::secrets::random_name;

/// A login that waits for the user's browser.
pub struct Authorization {
    service: Service,
    client: OAuthClient,
    redirect: String,
    /// PKCE's code verifier. Without it, the code is of no use to whoever else sees it.
    verifier: Zeroizing<String>,
}

impl Authorization {
    /// Finds the issuer, and registers a client there unless the config names one.
    pub async fn begin(call: &LoginCall<'_>, redirect: String) -> Result<(Self, Link)> {
        let service = discover(call).await?;
        let scopes = service.scopes_to_ask_for(&call.settings.scopes);
        let client = match &call.settings.client_id {
            Some(id) => OAuthClient::configured(call, &service.metadata, id)?,
            None => OAuthClient::register(call, &service.metadata, &redirect, &scopes).await?,
        };
        let authorization =
            Self { service, client, redirect, verifier: Zeroizing::new(random_name() + &random_name()) };
        let link = authorization.link(call, &scopes)?;
        Ok((authorization, link))
    }

    /// The link's URL is all printable ASCII.
    fn link(&self, call: &LoginCall<'_>, scopes: &[String]) -> Result<Link> {
        let (mut url, _) = call.checked(&self.service.metadata.authorization_endpoint)?;
        let state = random_name();
        let parameters = [
            ("response_type", "code"),
            ("client_id", &self.client.id),
            ("redirect_uri", &self.redirect),
            ("state", &state),
            ("code_challenge", &URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
            ("resource", &self.service.resource),
            ("scope", &scopes.join(" ")),
        ];
        url.query_pairs_mut().extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        Ok(Link { url: url.into(), state, scopes: scopes.iter().map(|scope| call.shown(scope)).collect() })
    }

    pub async fn redeem(self, call: &LoginCall<'_>, response: &AuthorizationResponse) -> Result<StoredLogin> {
        let code = self.code_in(call, response)?;
        let Self { service: Service { resource, metadata, .. }, client, redirect, verifier } = self;
        let mut login = StoredLogin {
            format: FORMAT,
            url: call.remote.url.clone(),
            resource,
            token_url: call.checked(&metadata.token_endpoint)?.0.into(),
            revocation_url: metadata.revocation_endpoint,
            client_id: client.id,
            client_secret: client.secret,
            secret_in_body: client.secret_in_body,
            access_token: Zeroizing::default(),
            refresh_token: None,
            expires_at: None,
        };
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &verifier),
            ("redirect_uri", &redirect),
            ("resource", &login.resource),
        ];
        let reply = call.post_form(&login.token_url, tokens::request(&login, call.secrets, &fields)?).await?;
        tokens::update(&mut login, &reply, &call.secrets.redactor()).map_err(|cause| {
            anyhow!("the service gave no token ({cause}). Check the server's `auth`, and try again")
        })?;
        Ok(login)
    }

    fn code_in<'a>(&self, call: &LoginCall<'_>, response: &'a AuthorizationResponse) -> Result<&'a str> {
        let metadata = &self.service.metadata;
        // RFC 9207: a code from one issuer must never go to another, and nor are its errors believed.
        let is_from_the_issuer = match response.get("iss") {
            Some(issuer) => *issuer == metadata.issuer || Some(issuer) == call.settings.issuer.as_ref(),
            None => metadata.authorization_response_iss_parameter_supported != Some(true),
        };
        ensure!(
            is_from_the_issuer,
            "the answer does not name `{}` as its issuer, so it is not used. Check the server's `url`",
            call.shown(&metadata.issuer)
        );
        if let Some(error) = response.get("error") {
            let description = call.shown(response.get("error_description").map_or("", String::as_str));
            bail!("the service refused ({}: {description}). Run the command again to retry", call.shown(error));
        }
        Ok(response.get("code").context("the answer has no code. Run the command again")?)
    }
}
