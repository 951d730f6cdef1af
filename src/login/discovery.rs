//! Finding out who issues a server's tokens (RFC 9728), and where that issuer's endpoints are (RFC 8414).

use anyhow::{Context, Result, ensure};
use policy::Remote;
use regex::Regex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::requests::{Requests, fetch, send, shown};

/// Some issuers give a refresh token only for this scope.
const OFFLINE_ACCESS: &str = "offline_access";

pub struct Service {
    /// The server's own name for itself, for which the tokens are asked.
    pub resource: String,
    pub metadata: IssuerMetadata,
    /// What the server says that a client needs.
    scopes: Vec<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct IssuerMetadata {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
    code_challenge_methods_supported: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

impl Service {
    pub fn scopes_to_ask_for(&self, configured: &[String]) -> Vec<String> {
        if !configured.is_empty() {
            return configured.to_vec();
        }
        let mut scopes = self.scopes.clone();
        let has_offline_access = |scopes: &[String]| scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
        let is_offered = self.metadata.scopes_supported.as_deref().is_some_and(has_offline_access);
        // On its own, it would replace the issuer's default scopes.
        if is_offered && !scopes.is_empty() && !has_offline_access(&scopes) {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        scopes
    }
}

pub async fn discover(requests: &Requests<'_>, remote: &Remote) -> Result<Service> {
    let (mut server, _) = requests.checked(&remote.url)?;
    server.set_query(None);
    let challenge = challenge(requests, remote).await?;
    let mut places = Vec::from_iter(parameter(&challenge, "resource_metadata"));
    places.push(well_known(&server, "oauth-protected-resource"));
    places.push(well_known(&server.join("/")?, "oauth-protected-resource"));
    // Revision 2025-03-26 has no such document. There, a server is its own issuer.
    let about = first_found(requests, places).await?.unwrap_or_else(|| ResourceMetadata {
        resource: server.to_string(),
        authorization_servers: vec![server.origin().ascii_serialization()],
        scopes_supported: None,
    });
    // Or else a server could have us fetch tokens that are good at another, and hand them over.
    ensure!(
        Url::parse(&about.resource).is_ok_and(|resource| covers(&resource, &server)),
        "the server's metadata is about another resource, `{}`. If that is the server's address, put it in `url`",
        shown(&about.resource)
    );
    let issuer = about.authorization_servers.first();
    let issuer =
        issuer.context("the server names nobody who issues its tokens. If it takes a key, put that in `auth`")?;
    let challenged = parameter(&challenge, "scope").map(|scope| scope.split_whitespace().map(str::to_owned).collect());
    Ok(Service {
        metadata: issuer_metadata(requests, issuer).await?,
        scopes: challenged.or(about.scopes_supported).unwrap_or_default(),
        resource: about.resource,
    })
}

/// What the server says to a request with no token. Empty if it does not ask for one.
async fn challenge(requests: &Requests<'_>, remote: &Remote) -> Result<String> {
    let mut request = requests
        .begin(Method::POST, &remote.url)?
        .header(ACCEPT, "application/json, text/event-stream")
        .header(CONTENT_TYPE, "application/json")
        .body(r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#);
    for (name, value) in &remote.headers {
        request = request.header(name, value);
    }
    let response = send(request).await?;
    if response.status() != StatusCode::UNAUTHORIZED {
        return Ok(String::new());
    }
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    Ok(values.collect::<Vec<_>>().join(", "))
}

/// All parameters are read in their order, so that none is found inside another's quotes.
fn parameter(challenge: &str, name: &str) -> Option<String> {
    let pair = Regex::new(r#"([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))"#).expect("the pattern is valid");
    let found = pair.captures_iter(challenge).find(|found| found[1].eq_ignore_ascii_case(name))?;
    Some(found.get(2).or(found.get(3))?.as_str().replace('\\', "")).filter(|value| !value.is_empty())
}

/// Whether `resource` is the server, or a path above it on its host.
fn covers(resource: &Url, server: &Url) -> bool {
    let directory = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    resource.origin() == server.origin() && directory(server).starts_with(&directory(resource))
}

async fn issuer_metadata(requests: &Requests<'_>, issuer: &str) -> Result<IssuerMetadata> {
    let (url, _) = requests.checked(issuer)?;
    let places = vec![
        well_known(&url, "oauth-authorization-server"),
        well_known(&url, "openid-configuration"),
        format!("{}/.well-known/openid-configuration", url.as_str().trim_end_matches('/')),
    ];
    let name = shown(issuer);
    let metadata: IssuerMetadata = first_found(requests, places).await?.with_context(|| {
        format!("`{name}` publishes no OAuth metadata. Check the server's `url`. If it takes a key, put that in `auth`")
    })?;
    // A bare host is the same with and without its slash, and servers spell it both ways.
    let is_same_host = url.path() == "/" && metadata.issuer.trim_end_matches('/') == issuer.trim_end_matches('/');
    ensure!(
        metadata.issuer == issuer || is_same_host,
        "the metadata of `{name}` is about another issuer, `{}`. The service's operator must mend that",
        shown(&metadata.issuer)
    );
    ensure!(
        metadata.code_challenge_methods_supported.iter().flatten().any(|method| method == "S256"),
        "`{name}` does not offer PKCE with S256, which MCP requires. If the server takes a key, put that in `auth`"
    );
    // Now, so that the user does not sign in for nothing.
    requests.checked(&metadata.authorization_endpoint)?;
    requests.checked(&metadata.token_endpoint)?;
    Ok(metadata)
}

/// The name goes between the host and the path.
fn well_known(url: &Url, name: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

async fn first_found<T: DeserializeOwned>(requests: &Requests<'_>, mut places: Vec<String>) -> Result<Option<T>> {
    places.dedup();
    for place in places {
        let reply = fetch(requests.begin(Method::GET, &place)?).await?;
        let status = reply.status;
        ensure!(!status.is_server_error(), "`{}` gave status {}. Try again later", shown(&place), status.as_u16());
        if let Some(document) = reply.parse() {
            return Ok(Some(document));
        }
    }
    Ok(None)
}
