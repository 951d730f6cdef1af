//! Finding out who issues a server's tokens (RFC 9728), and where that issuer's endpoints are (RFC 8414).

use anyhow::{Context, Result, bail, ensure};
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{Request, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::requests::LoginCall;
use crate::http::challenge::parameter;

/// Some issuers give a refresh token only for this scope.
const OFFLINE_ACCESS: &str = "offline_access";
const PROTECTED_RESOURCE: &str = "oauth-protected-resource";

pub(super) struct Service {
    /// What the tokens are asked for (RFC 8707). Empty if the issuer is not to be told.
    pub resource: String,
    pub metadata: IssuerMetadata,
    /// What the server says that a client needs.
    scopes: Vec<String>,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    #[serde(default)]
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct IssuerMetadata {
    pub issuer: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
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
        // As the only scope, `offline_access` would replace the issuer's default scopes.
        if is_offered && !scopes.is_empty() && !has_offline_access(&scopes) {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        scopes
    }
}

pub(super) async fn discover(call: &LoginCall<'_>) -> Result<Service> {
    let (mut server, _) = call.checked(&call.remote.url)?;
    server.set_query(None);
    let challenge = challenge(call).await?;
    let challenged = |name| parameter(challenge.as_deref()?, name);
    let about = resource_metadata(call, &server, challenged("resource_metadata")).await?;
    let metadata = match (&call.settings.issuer, &about) {
        (Some(issuer), _) => metadata_of_named_issuer(call, issuer).await?,
        (None, Some(about)) => metadata_of_first_issuer(call, about).await?,
        (None, None) => metadata_of_own_issuer(call, &server, challenge.is_some()).await?,
    };
    // The endpoints are checked now, so that the user does not sign in for nothing.
    call.checked(&metadata.authorization_endpoint)?;
    call.checked(&metadata.token_endpoint)?;

    let (resource, supported) = about.map_or((server.into(), None), |about| (about.resource, about.scopes_supported));
    let scopes = challenged("scope").map(|scope| scope.split_whitespace().map(str::to_owned).collect());
    Ok(Service {
        resource: call.settings.resource.clone().unwrap_or(resource),
        metadata,
        scopes: scopes.or(supported).unwrap_or_default(),
    })
}

/// What the server says to a request with no token. `None` if it does not ask for one.
async fn challenge(call: &LoginCall<'_>) -> Result<Option<String>> {
    let mut request = Request::builder()
        .method("POST")
        .header(ACCEPT, "application/json, text/event-stream")
        .header(CONTENT_TYPE, "application/json");
    for (name, value) in &call.remote.headers {
        request = request.header(name, value.as_bytes());
    }
    let response = call.send(&call.remote.url, request, r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#).await?;
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    Ok((response.status() == StatusCode::UNAUTHORIZED).then(|| values.collect::<Vec<_>>().join(", ")))
}

/// `named` is the place that the server's challenge gives. `None` if there is no such document anywhere.
async fn resource_metadata(
    call: &LoginCall<'_>,
    server: &Url,
    named: Option<String>,
) -> Result<Option<ResourceMetadata>> {
    let mut places = Vec::from_iter(named);
    places.extend([well_known(server, PROTECTED_RESOURCE), well_known(&server.join("/")?, PROTECTED_RESOURCE)]);
    places.dedup();
    let mut other_resource = None;
    for place in places {
        let Some(about) = document::<ResourceMetadata>(call, &place).await? else { continue };
        if call.settings.resource.is_some() || may_name_resource(&about.resource, &place, server) {
            return Ok(Some(about));
        }
        other_resource.get_or_insert(about.resource);
    }
    let Some(other_resource) = other_resource else { return Ok(None) };
    bail!(
        "the server's metadata is about another resource, `{}`. If that is the server's address, put it in `url`. \
         If the server is to get that resource's tokens, put it in `auth.resource`",
        call.shown(&other_resource)
    )
}

/// Whether the document at `place` may have us ask for tokens for `resource`. If any document could, a server would
/// have us fetch tokens that are good at another server, and hand them over. A resource above the server's path counts
/// only in that resource's own well-known document.
fn may_name_resource(resource: &str, place: &str, server: &Url) -> bool {
    let Ok(resource) = Url::parse(resource) else { return false };
    let directory = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    let is_its_own_place = place.trim_end_matches('/') == well_known(&resource, PROTECTED_RESOURCE);
    let is_above = is_its_own_place && directory(server).starts_with(&directory(&resource));
    resource.origin() == server.origin() && (directory(&resource) == directory(server) || is_above)
}

/// The owner has named this issuer, so it may go by another name, and need not say that it does PKCE. Entra ID does both.
async fn metadata_of_named_issuer(call: &LoginCall<'_>, issuer: &str) -> Result<IssuerMetadata> {
    issuer_metadata(call, issuer).await?.with_context(|| {
        format!("`{}` publishes no OAuth metadata. Check the server's `auth.issuer`", call.shown(issuer))
    })
}

async fn metadata_of_first_issuer(call: &LoginCall<'_>, about: &ResourceMetadata) -> Result<IssuerMetadata> {
    let issuer = about.authorization_servers.first().context(
        "the server names nobody who issues its tokens. Name the issuer in `auth.issuer`, or put a key in `auth`",
    )?;
    let metadata = issuer_metadata(call, issuer).await?.with_context(|| no_metadata(call, issuer))?;
    // The names are compared as URLs, since servers spell a bare host both with its slash and without.
    let has_that_name = Url::parse(&metadata.issuer).ok() == Url::parse(issuer).ok();
    check_unnamed_issuer(call, issuer, &metadata, has_that_name)?;
    Ok(metadata)
}

/// In revision 2025-03-26 a server's host is its issuer, and a host with no metadata has its endpoints at fixed paths.
async fn metadata_of_own_issuer(call: &LoginCall<'_>, server: &Url, wants_a_token: bool) -> Result<IssuerMetadata> {
    let issuer = server.origin().ascii_serialization();
    if let Some(metadata) = issuer_metadata(call, &issuer).await? {
        let is_on_that_host = Url::parse(&metadata.issuer).is_ok_and(|name| name.origin() == server.origin());
        check_unnamed_issuer(call, &issuer, &metadata, is_on_that_host)?;
        return Ok(metadata);
    }
    ensure!(wants_a_token, no_metadata(call, &issuer));
    Ok(IssuerMetadata {
        authorization_endpoint: format!("{issuer}/authorize"),
        token_endpoint: format!("{issuer}/token"),
        registration_endpoint: Some(format!("{issuer}/register")),
        issuer,
        ..IssuerMetadata::default()
    })
}

/// Checks an issuer that only the server has named, and the owner has not.
fn check_unnamed_issuer(call: &LoginCall<'_>, issuer: &str, metadata: &IssuerMetadata, name_fits: bool) -> Result<()> {
    let name = call.shown(issuer);
    let fix = format!("If you trust it, put `issuer = \"{name}\"` in the server's `auth`");
    ensure!(name_fits, "the metadata of `{name}` is about another issuer, `{}`. {fix}", call.shown(&metadata.issuer));
    ensure!(
        metadata.code_challenge_methods_supported.is_some(),
        "`{name}` does not say that it does PKCE with S256, which MCP requires. {fix}"
    );
    Ok(())
}

fn no_metadata(call: &LoginCall<'_>, issuer: &str) -> String {
    let name = call.shown(issuer);
    format!("`{name}` publishes no OAuth metadata. Check the server's `url`. If it takes a key, put that in `auth`")
}

async fn issuer_metadata(call: &LoginCall<'_>, issuer: &str) -> Result<Option<IssuerMetadata>> {
    let (url, _) = call.checked(issuer)?;
    let mut places = vec![
        well_known(&url, "oauth-authorization-server"),
        well_known(&url, "openid-configuration"),
        format!("{}/.well-known/openid-configuration", url.as_str().trim_end_matches('/')),
    ];
    places.dedup();
    for place in places {
        let Some(metadata) = document::<IssuerMetadata>(call, &place).await? else { continue };
        ensure!(
            metadata.code_challenge_methods_supported.as_ref().is_none_or(|all| all.iter().any(|one| one == "S256")),
            "`{}` does not offer PKCE with S256, which MCP requires. If the server takes a key, put that in `auth`",
            call.shown(issuer)
        );
        return Ok(Some(metadata));
    }
    Ok(None)
}

/// The well-known `name` goes between the host and the path.
fn well_known(url: &Url, name: &str) -> String {
    format!("{}/.well-known/{name}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

async fn document<T: DeserializeOwned>(call: &LoginCall<'_>, place: &str) -> Result<Option<T>> {
    let reply = call.get(place).await?;
    let status = reply.status;
    ensure!(!status.is_server_error(), "`{}` gave status {}. Try again later", call.shown(place), status.as_u16());
    Ok(reply.json())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_resources_own_document_speaks_for_more_than_the_server() {
        let server = Url::parse("https://mcp.test/team/mcp").unwrap();
        for (resource, place, expected) in [
            ("https://mcp.test/team/mcp", "https://elsewhere.test/about", true),
            ("https://MCP.test:443/team/mcp/", "https://elsewhere.test/about", true),
            ("https://mcp.test", "https://mcp.test/.well-known/oauth-protected-resource", true),
            ("https://mcp.test/team", "https://mcp.test/.well-known/oauth-protected-resource/team", true),
            ("https://mcp.test", "https://mcp.test/.well-known/oauth-protected-resource/team/mcp", false),
            ("https://mcp.test", "https://mcp.test/team/about", false),
            ("https://mcp.test/other", "https://mcp.test/.well-known/oauth-protected-resource/other", false),
            ("https://other.test", "https://other.test/.well-known/oauth-protected-resource", false),
            ("no URL", "https://mcp.test/.well-known/oauth-protected-resource", false),
        ] {
            assert_eq!(may_name_resource(resource, place, &server), expected, "{resource} at {place}");
        }
    }
}
