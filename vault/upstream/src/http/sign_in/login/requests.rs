//! A login's requests: to the server, and to the addresses that it names.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::request::Builder;
use http::{Request, Response};
use hyper::body::Incoming;
use policy::{LoginSettings, Network, Origin, Remote};
use protocol::text::{clip, visible};
use url::Url;

use crate::clearance::Clearance;
use crate::http::client::{Client, OUR_NAME, whole_body};
use crate::http::sign_in::issuer_reply::IssuerReply;
use crate::http::sign_in::token_request::TokenRequest;
use crate::secrets::Secrets;
use crate::target::Trust;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const JSON: &str = "application/json";

/// All that a login or a revocation is given.
pub struct LoginCall<'a> {
    pub remote: &'a Remote,
    pub settings: &'a LoginSettings,
    pub trust: &'a Trust,
    /// The client's secret or the stored login, and the proxy's password.
    pub secrets: &'a Secrets,
    pub network: &'a Network,
    pub clearance: &'a Clearance,
}

impl LoginCall<'_> {
    /// The address is judged as the HTTP client and a browser will read it.
    pub(super) fn checked(&self, address: &str) -> Result<(Url, Origin)> {
        let refusal = |problem| anyhow!("the server names the address `{}`, which {problem}", self.shown(address));
        let url = Url::parse(address).map_err(|_| refusal("is no URL"))?;
        let origin = self.remote.http.origin.of_referral(url.as_str()).map_err(refusal)?;
        Ok((url, origin))
    }

    pub(super) async fn get(&self, address: &str) -> Result<IssuerReply> {
        self.fetch(address, Request::builder(), "").await
    }

    pub(super) async fn post_json(&self, address: &str, body: &str) -> Result<IssuerReply> {
        self.fetch(address, Request::builder().method("POST").header(CONTENT_TYPE, JSON), body).await
    }

    /// Posts to the token endpoint or the revocation endpoint, which both take a form and the client's secret.
    pub(super) async fn post_form(&self, address: &str, request: TokenRequest) -> Result<IssuerReply> {
        let (url, origin) = self.checked(address)?;
        let reply = request.send(&self.client(&origin)?, url.as_str(), self.clearance.clone()).await;
        reply.map_err(|error| no_answer(&origin, &error))
    }

    /// No redirect is followed, since its target would be unchecked.
    pub(super) async fn send(&self, address: &str, request: Builder, body: &str) -> Result<Response<Incoming>> {
        let (url, origin) = self.checked(address)?;
        let mut request = request.uri(url.as_str()).body(whole_body(body.as_bytes()))?;
        request.headers_mut().entry(USER_AGENT).or_insert(OUR_NAME.parse()?);
        if !body.is_empty() {
            request.headers_mut().insert(CONTENT_LENGTH, body.len().into());
        }
        let response = tokio::time::timeout(TIME_LIMIT, self.client(&origin)?.send(request)).await;
        let response = response.context("timed out").and_then(|sent| Ok(sent?));
        response.map_err(|error| no_answer(&origin, &error))
    }

    async fn fetch(&self, address: &str, request: Builder, body: &str) -> Result<IssuerReply> {
        let response = self.send(address, request.header(ACCEPT, JSON), body).await?;
        let reply = tokio::time::timeout(TIME_LIMIT, IssuerReply::read(response)).await;
        reply.context("timed out").flatten().context("a reply was broken off. Try again")
    }

    fn client(&self, origin: &Origin) -> Result<Client> {
        Client::trusting(self.trust, self.network, self.secrets, &self.remote.http, origin)
    }

    /// A server's words, fit for the terminal and the log.
    pub(super) fn shown(&self, text: &str) -> String {
        visible(&clip(&self.secrets.redactor().scrub(text), 300))
    }

    /// The status and the issuer's own explanation of a refusal.
    pub(super) fn refusal_in(&self, reply: &IssuerReply) -> String {
        format!("status {}, {}", reply.status.as_u16(), self.shown(&reply.explanation(&self.secrets.redactor())))
    }
}

fn no_answer(origin: &Origin, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("no answer from {}: {error:#}. Check the server's `url` and `ca_file`, and `[network]`", origin.host)
}
