//! The one request that goes to an issuer with a client's credentials: for every grant, and for a revocation.

use std::time::Duration;

use anyhow::{Context, Result};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request};
use hyper_util::client::legacy::connect::capture_connection;
use policy::url_encoded;
use redact::Secret;
use zeroize::Zeroizing;

use super::issuer_reply::IssuerReply;
use crate::clearance::Clearance;
use crate::http::client::{Client, OUR_NAME, whole_body};
use crate::http::credential;
use crate::secrets::Secrets;

const TIME_LIMIT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct TokenRequest {
    headers: HeaderMap,
    body: Zeroizing<String>,
}

/// How an OAuth client identifies itself to the issuer.
pub(super) struct ClientCredentials<'a> {
    pub id: &'a str,
    /// `None` for a public client.
    pub secret: Option<&'a str>,
    /// The secret goes in the form, and not in an `Authorization: Basic` header.
    pub secret_in_body: bool,
}

impl TokenRequest {
    /// OAuth 2's request: a form of `fields`, from `client`.
    pub fn form(fields: &[(&str, &str)], client: &ClientCredentials<'_>, secrets: &Secrets) -> Result<Self> {
        let mut request = Self::default();
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        for (name, value) in fields {
            request.add_field(name, value);
        }
        let Some(secret) = client.secret.map(str::trim) else {
            request.add_field("client_id", client.id);
            return Ok(request);
        };
        // An issuer may repeat the secret as it was sent, so that spelling is redacted too.
        let encoded_secret = secrets.derived(url_encoded(secret).to_string());
        if client.secret_in_body {
            request.add_field("client_id", client.id);
            request.add_field("client_secret", secret);
        } else {
            // RFC 6749 has the id and the secret form-encoded inside the Basic pair too.
            let encoded_id = url_encoded(client.id).to_string();
            request.headers.insert(AUTHORIZATION, credential::basic(secrets, &encoded_id, &encoded_secret)?);
        }
        Ok(request)
    }

    /// GitHub's request: no body, and a signed assertion as the bearer token.
    pub fn with_assertion(assertion: &Secret) -> Result<Self> {
        let mut request = Self::default();
        request.headers.insert(AUTHORIZATION, credential::bearer(assertion)?);
        Ok(request)
    }

    fn add_field(&mut self, name: &str, value: &str) {
        let separator = if self.body.is_empty() { "" } else { "&" };
        *self.body += &Zeroizing::new(format!("{separator}{}={}", url_encoded(name), url_encoded(value)));
    }

    pub async fn send(self, client: &Client, url: &str, clearance: Clearance) -> Result<IssuerReply> {
        let mut request = Request::post(url)
            .header(ACCEPT, "application/json")
            .header(USER_AGENT, OUR_NAME)
            .header(CONTENT_LENGTH, self.body.len())
            .body(whole_body(self.body.as_bytes()))?;
        request.headers_mut().extend(self.headers);
        let connection = capture_connection(&mut request);
        let exchange = async {
            // Once the request is out, its reply is awaited even under a lock: the old refresh token is spent.
            let was_sent = || connection.connection_metadata().is_some();
            let sending = async { Ok(client.send(request).await?) };
            IssuerReply::read(clearance.guard_until(was_sent, sending).await?).await
        };
        tokio::time::timeout(TIME_LIMIT, exchange).await.context("no answer")?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_is_named_in_the_form_or_in_a_basic_header() {
        let fields = [("grant_type", "refresh_token"), ("refresh_token", "a&b=c"), ("my field", "")];
        for (secret, secret_in_body, end_of_form, header) in [
            (None, false, "&client_id=my%3Aapp", None),
            (Some("s+cret\n"), true, "&client_id=my%3Aapp&client_secret=s%2Bcret", None),
            // `my%3Aapp:s%2Bcret`
            (Some("s+cret\n"), false, "", Some("Basic bXklM0FhcHA6cyUyQmNyZXQ=")),
        ] {
            let secrets = Secrets::default();
            let client = ClientCredentials { id: "my:app", secret, secret_in_body };
            let request = TokenRequest::form(&fields, &client, &secrets).unwrap();
            let form = format!("grant_type=refresh_token&refresh_token=a%26b%3Dc&my%20field={end_of_form}");
            assert_eq!(*request.body, form);
            assert_eq!(request.headers.get(AUTHORIZATION).map(|value| value.to_str().unwrap()), header);
            assert_eq!(secrets.redactor().scrub("s%2Bcret") == protocol::REDACTION_MARK, secret.is_some());
        }
    }
}
