//! Who we are to the issuer: a client that the user has registered, or a client that registers itself (RFC 7591).

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use zeroize::Zeroizing;

use super::discovery::IssuerMetadata;
use super::requests::LoginCall;

const NO_SECRET: &str = "none";
const SECRET_IN_HEADER: &str = "client_secret_basic";
const SECRET_IN_BODY: &str = "client_secret_post";
const FIX: &str = "Register an application with the service, with the redirect http://127.0.0.1:PORT/callback. \
    Put its id in the server's `auth.client_id`, and sign in with --port PORT";

pub(super) struct OAuthClient {
    pub id: String,
    pub secret: Option<Zeroizing<String>>,
    pub secret_in_body: bool,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<Zeroizing<String>>,
    token_endpoint_auth_method: Option<String>,
}

impl OAuthClient {
    pub fn configured(call: &LoginCall<'_>, issuer: &IssuerMetadata, id: &str) -> Result<Self> {
        let secret = call.secrets.get_optional(call.settings.client_secret.as_deref())?;
        let secret = secret.map(|secret| Zeroizing::new(secret.expose().trim().to_owned()));
        let method = first_offered(issuer, &[SECRET_IN_HEADER, SECRET_IN_BODY]);
        Ok(Self { id: id.to_owned(), secret, secret_in_body: method == SECRET_IN_BODY })
    }

    pub async fn register(
        call: &LoginCall<'_>,
        issuer: &IssuerMetadata,
        redirect: &str,
        scopes: &[String],
    ) -> Result<Self> {
        let endpoint = issuer.registration_endpoint.as_ref();
        let endpoint = endpoint.with_context(|| format!("the service lets no client register itself. {FIX}"))?;
        let wanted = first_offered(issuer, &[NO_SECRET, SECRET_IN_HEADER, SECRET_IN_BODY]);
        let mut client_metadata = json!({
            "client_name": "mcp-warden",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": wanted,
        });
        if !scopes.is_empty() {
            client_metadata["scope"] = scopes.join(" ").into();
        }
        let reply = call.post_json(endpoint, &client_metadata.to_string()).await?;
        let registered: Registered = reply
            .json()
            .with_context(|| format!("the service registered no client ({}). {FIX}", call.refusal_in(&reply)))?;
        // The issuer may choose another method than the one that was asked for.
        let method = registered.token_endpoint_auth_method.as_deref();
        Ok(Self {
            id: registered.client_id,
            secret: registered.client_secret.filter(|secret| !secret.is_empty() && method != Some(NO_SECRET)),
            secret_in_body: method.unwrap_or(wanted) == SECRET_IN_BODY,
        })
    }
}

/// The first of `methods` that the issuer offers, or the very first if it offers none of them.
fn first_offered(issuer: &IssuerMetadata, methods: &[&'static str]) -> &'static str {
    let offered = issuer.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
    methods.iter().find(|method| offered.iter().any(|offered| offered == *method)).unwrap_or(&methods[0])
}
