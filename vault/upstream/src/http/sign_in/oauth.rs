//! A preset's OAuth 2 grants: client credentials, and a refresh token that the owner has stored.

use anyhow::{Context, Result};
use policy::OAuth2;

use super::token::PresetGrant;
use super::token_request::{ClientCredentials, TokenRequest};
use crate::call::Call;
use crate::secrets::UnwritableStore;

pub(super) async fn grant(call: &Call<'_>, oauth: &OAuth2) -> Result<PresetGrant> {
    let mut renewal = None;
    if let Some(name) = oauth.grant.refresh_token() {
        let begun = call.renewer.begin(name).await?;
        call.renewer.check_store().await.context(UnwritableStore)?;
        call.secrets.redact(begun.current.clone());
        renewal = Some(begun);
    }
    let mut fields = match &renewal {
        Some(renewal) => vec![("grant_type", "refresh_token"), ("refresh_token", renewal.current.expose().trim())],
        None => vec![("grant_type", "client_credentials")],
    };
    let scope = oauth.scopes.join(" ");
    if !oauth.scopes.is_empty() {
        fields.push(("scope", &scope));
    }
    for (name, value) in &oauth.parameters {
        fields.push((name, value));
    }
    let client = ClientCredentials {
        id: &oauth.client_id,
        secret: call.secrets.get_optional(oauth.grant.client_secret())?.map(|secret| secret.expose()),
        secret_in_body: oauth.secret_in_body,
    };
    let request = TokenRequest::form(&fields, &client, call.secrets)?;
    Ok(PresetGrant { request, renewal })
}
