//! Requests to a server, and to the addresses that it names.

use std::time::Duration;

use admin::Admin;
use anyhow::{Context, Result, anyhow, ensure};
use policy::Origin;
use protocol::text::{clip, visible};
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::network;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_REPLY: usize = 1 << 20;

pub struct Requests<'a> {
    pub admin: &'a Admin<'a>,
    pub server: &'a Origin,
    /// The text of the server's `ca_file`.
    pub authorities: Option<&'a str>,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: Zeroizing<Vec<u8>>,
}

impl Requests<'_> {
    /// The address is judged as the HTTP client and a browser will read it.
    pub fn checked(&self, address: &str) -> Result<(Url, Origin)> {
        let refusal = |problem| anyhow!("the server names the address `{}`, which {problem}", shown(address));
        let url = Url::parse(address).map_err(|_| refusal("is no URL"))?;
        let origin = self.server.of_referral(url.as_str()).map_err(refusal)?;
        Ok((url, origin))
    }

    /// No redirect is followed, since its target would be unchecked.
    pub fn begin(&self, method: Method, address: &str) -> Result<RequestBuilder> {
        let (url, origin) = self.checked(address)?;
        let proxy = self.admin.proxy_to(&origin)?;
        let extra_roots = self.admin.network_in_force().ca_certificates.as_deref();
        let mut client = network::http_client(proxy.as_ref().map(|proxy| proxy.as_str()), extra_roots)?;
        if let Some(authorities) = self.authorities {
            client = network::trusting_only(client, authorities)?;
        }
        let client = client.redirect(reqwest::redirect::Policy::none()).user_agent("mcp-warden").timeout(TIME_LIMIT);
        Ok(client.build()?.request(method, url))
    }
}

pub async fn send(request: RequestBuilder) -> Result<Response> {
    request.send().await.map_err(|error| {
        let host = error.url().and_then(Url::host_str).unwrap_or_default().to_owned();
        let cause = shown(&format!("{:#}", anyhow!(error.without_url())));
        anyhow!("no answer from {host}: {cause}. Check the server's `url` and `ca_file`, and `[network]`")
    })
}

/// For a request that is answered in JSON.
pub async fn fetch(request: RequestBuilder) -> Result<Reply> {
    let mut response = send(request.header(ACCEPT, "application/json")).await?;
    let mut body = Zeroizing::new(Vec::new());
    while let Some(chunk) = response.chunk().await.ok().context("a reply was broken off. Try again")? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= LARGEST_REPLY, "a reply is over {LARGEST_REPLY} bytes, so it is not OAuth's");
    }
    Ok(Reply { status: response.status(), body })
}

impl Reply {
    /// `None` for an error too. The parser's own words are dropped, since they could quote a token.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.body).ok().filter(|_| self.status.is_success())
    }

    /// A member that explains an error.
    pub fn text_of(&self, key: &str) -> String {
        let reply: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        shown(reply[key].as_str().unwrap_or_default())
    }

    pub fn refusal(&self) -> String {
        format!("status {}, {}: {}", self.status.as_u16(), self.text_of("error"), self.text_of("error_description"))
    }
}

/// A server's words, fit for the terminal.
pub fn shown(text: &str) -> String {
    visible(&clip(text, 300))
}
