//! The link that the user opens, and the checks on what the browser brings back.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::Url;
use ring::digest::{SHA256, digest};
use state::crypto;
use zeroize::Zeroizing;

use super::discovery::Service;
use super::requests::{Requests, shown};

pub struct Authorization<'a> {
    pub service: &'a Service,
    pub redirect: String,
    /// Tells the answer to our link from any other.
    pub state: String,
    /// PKCE's: without it, the code is of no use to whoever else sees it.
    pub verifier: Zeroizing<String>,
}

impl<'a> Authorization<'a> {
    pub fn new(service: &'a Service, redirect: &str) -> Self {
        let verifier = Zeroizing::new(URL_SAFE_NO_PAD.encode(crypto::random::<32>()));
        Self { service, redirect: redirect.to_owned(), state: crypto::nonce(), verifier }
    }

    /// It is all printable ASCII.
    pub fn link(&self, requests: &Requests<'_>, client_id: &str, scopes: &[String]) -> Result<Url> {
        let (mut link, _) = requests.checked(&self.service.metadata.authorization_endpoint)?;
        link.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", client_id)
            .append_pair("redirect_uri", &self.redirect)
            .append_pair("state", &self.state)
            .append_pair("code_challenge", &URL_SAFE_NO_PAD.encode(digest(&SHA256, self.verifier.as_bytes())))
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &self.service.resource);
        if !scopes.is_empty() {
            link.query_pairs_mut().append_pair("scope", &scopes.join(" "));
        }
        Ok(link)
    }

    /// `answer` has our `state`.
    pub fn code_in(&self, answer: &HashMap<String, String>) -> Result<Zeroizing<String>> {
        let metadata = &self.service.metadata;
        // RFC 9207: a code from one issuer must never go to another, and nor are its errors believed.
        let is_from_the_issuer = match answer.get("iss") {
            Some(issuer) => *issuer == metadata.issuer,
            None => metadata.authorization_response_iss_parameter_supported != Some(true),
        };
        ensure!(
            is_from_the_issuer,
            "the answer does not name `{}` as its issuer, so it is not used. Check the server's `url`",
            shown(&metadata.issuer)
        );
        if let Some(error) = answer.get("error") {
            let description = answer.get("error_description").map_or("", String::as_str);
            bail!("the service refused ({}: {}). Run the command again to retry", shown(error), shown(description));
        }
        let code = answer.get("code").context("the answer has no code. Run the command again")?;
        Ok(Zeroizing::new(code.clone()))
    }
}
