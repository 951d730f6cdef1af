//! Signing in to an upstream with the user's browser, and revoking that. Only a remote MCP server has such a login.

use anyhow::{Context, Result, bail};
use policy::{Destination, LOGIN_SECRET, LoginSettings, McpDestination, Network, Remote};
use protocol::login::{AuthorizationResponse, LoggedIn, SignInTask, redirect_uri};
use redact::Redacted;
use secrecy::SecretString;

use crate::clearance::Clearance;
use crate::client_stream::ClientStream;
use crate::http::sign_in::login::{self, Authorization, LoginCall};
use crate::secrets::{Renewer, Secrets};
use crate::target::{Target, Trust};

pub struct SignIn<'a> {
    remote: &'a Remote,
    settings: &'a LoginSettings,
    trust: &'a Trust,
    stored_as: String,
}

/// What the browser has brought back, before it is exchanged for tokens.
pub struct Grant {
    authorization: Authorization,
    response: AuthorizationResponse,
}

pub struct NewLogin {
    pub secret: SecretString,
    /// For the command that asked.
    pub report: Redacted,
}

impl<'a> SignIn<'a> {
    pub fn of(target: Target<'a>) -> Result<Self> {
        let Destination::Mcp(McpDestination::Remote(remote)) = &target.preset.destination else {
            bail!("only a remote server has a login");
        };
        let settings = remote.login.as_ref().context("the server does not use OAuth")?;
        Ok(Self { remote, settings, trust: target.trust, stored_as: format!("{}{LOGIN_SECRET}", target.preset.name()) })
    }

    /// The name of the secret that holds the login.
    pub fn stored_as(&self) -> &str {
        &self.stored_as
    }

    /// The one secret that the task reads: the OAuth client's, or the stored login.
    pub fn secret_for(&self, task: SignInTask) -> Option<&str> {
        match task {
            SignInTask::LogIn { .. } => self.settings.client_secret.as_deref(),
            SignInTask::Revoke => Some(&self.stored_as),
        }
    }

    pub fn call(&self, secrets: &'a Secrets, network: &'a Network, clearance: &'a Clearance) -> LoginCall<'a> {
        LoginCall { remote: self.remote, settings: self.settings, trust: self.trust, secrets, network, clearance }
    }

    /// Streams the link to the command, and waits for what the browser brings back to it.
    pub async fn ask_user(call: &LoginCall<'_>, port: u16, stream: &dyn ClientStream) -> Result<Grant> {
        let (authorization, link) = Authorization::begin(call, redirect_uri(port)).await?;
        stream.send_message(Redacted::clean_message(&link)).await?;
        Ok(Grant { authorization, response: stream.next_message().await? })
    }

    pub async fn revoke(&self, call: &LoginCall<'_>, renewer: &dyn Renewer) -> Result<()> {
        // While this is held, no session can replace the tokens with some that would stay good.
        let renewal = renewer.begin(&self.stored_as).await?;
        login::revoke(call, &renewal.current).await
    }
}

impl Grant {
    pub async fn redeem(self, call: &LoginCall<'_>) -> Result<NewLogin> {
        let login = self.authorization.redeem(call, &self.response).await?;
        let report = Redacted::clean_message(&LoggedIn { has_refresh_token: login.refresh_token.is_some() });
        Ok(NewLogin { secret: login.to_text().into(), report })
    }
}
