//! Sending a checked request with its credential.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use http::{HeaderMap, Request, Response, StatusCode};
use hyper::body::Incoming;
use policy::{HttpDestination, Scheme};

use super::client::{Body, Client, whole_body};
use super::outgoing::Outgoing;
use super::sign_in::{aws, schemes};
use crate::cache::locked;
use crate::call::Call;
use crate::tokens::Token;

/// Well within the time for which `lock` waits.
const CANCELLATION_TIME_LIMIT: Duration = Duration::from_secs(1);

pub(super) struct Exchange<'a> {
    call: &'a Call<'a>,
    destination: &'a HttpDestination,
    client: Arc<Client>,
    /// Earlier calls have used the client, so it may have idle connections.
    is_reused: bool,
    last_token: Mutex<Option<Arc<Token>>>,
    /// If this is still false when the exchange is dropped, the preset's connections are dropped too.
    pub has_reply: bool,
}

impl<'a> Exchange<'a> {
    pub async fn open(call: &'a Call<'a>, destination: &'a HttpDestination) -> Result<Self> {
        let mut is_reused = true;
        let new_client = async {
            is_reused = false;
            Client::new(call, destination, &destination.origin)
        };
        let client = call.connections.get(call.target.cache_key, new_client).await?;
        Ok(Self { call, destination, client, is_reused, last_token: Mutex::default(), has_reply: false })
    }

    /// `stream` is the body, if `outgoing` does not hold all of it.
    pub async fn send(&self, outgoing: &Outgoing<'_>, stream: Option<Body>) -> Result<Response<Incoming>> {
        let can_repeat = stream.is_none();
        let token = self.token(None).await?;
        let response = self.send_once(outgoing, stream, token.as_deref()).await?;
        if response.status() != StatusCode::UNAUTHORIZED || token.is_none() {
            return Ok(response);
        }
        // The upstream did nothing with a request that it refused, so the request may be sent once more.
        // A request whose body streamed is left to its program, which will then have the fresh token.
        let fresh = self.token(token.as_ref()).await?;
        if can_repeat { self.send_once(outgoing, None, fresh.as_deref()).await } else { Ok(response) }
    }

    /// Tells the upstream, in the background, that a call is being ended. Reads no secret, and fetches no token.
    pub fn send_cancellation(&self, outgoing: &Outgoing<'_>) -> Result<()> {
        let mut request = outgoing.build(&self.destination.base_url, whole_body(outgoing.body))?;
        let token = locked(&self.last_token).clone();
        schemes::sign(self.call.secrets, self.destination, token.as_deref(), outgoing, &mut request)?;
        let (client, clearance) = (self.client.clone(), self.call.clearance.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(CANCELLATION_TIME_LIMIT, client.send(request)).await;
            // `lock` waits for as long as the clearance is held, so nothing is sent after it has returned.
            drop(clearance);
        });
        Ok(())
    }

    async fn token(&self, rejected: Option<&Arc<Token>>) -> Result<Option<Arc<Token>>> {
        let token = schemes::token(self.call, self.destination, rejected).await?;
        locked(&self.last_token).clone_from(&token);
        Ok(token)
    }

    /// Whether a reply refuses the credential. `tool_result` is the reply as `proxy_http` returns it, if it does.
    pub fn was_refused(&self, status: StatusCode, headers: &HeaderMap, tool_result: Option<&str>) -> bool {
        match &self.destination.auth {
            _ if status == StatusCode::UNAUTHORIZED => true,
            Scheme::AwsSigV4(aws) => aws::was_refused(aws, status, headers, tool_result),
            _ => false,
        }
    }

    async fn send_once(
        &self,
        outgoing: &Outgoing<'_>,
        stream: Option<Body>,
        token: Option<&Token>,
    ) -> Result<Response<Incoming>> {
        let only_reads = matches!(outgoing.head.method.as_str(), "GET" | "HEAD" | "OPTIONS")
            || (outgoing.is_git && outgoing.head.path.ends_with("/git-upload-pack"));
        let can_repeat = only_reads && stream.is_none() && self.is_reused;
        match self.client.send(self.signed(outgoing, stream, token)?).await {
            // A host may close an idle connection just as a request arrives, and the pool's other connections may be as old.
            // A PUT or a DELETE is not repeated: if the first had arrived, the second's answer would deny that.
            Err(error) if can_repeat && error.is_connection_lost => {
                let Self { call, destination, .. } = self;
                call.connections.forget(call.target.cache_key, &self.client);
                let new_client = async { Client::new(call, destination, &destination.origin) };
                let client = call.connections.get(call.target.cache_key, new_client).await?;
                Ok(client.send(self.signed(outgoing, None, token)?).await?)
            }
            sent => Ok(sent?),
        }
    }

    fn signed(&self, outgoing: &Outgoing<'_>, stream: Option<Body>, token: Option<&Token>) -> Result<Request<Body>> {
        let body = stream.unwrap_or_else(|| whole_body(outgoing.body));
        let mut request = outgoing.build(&self.destination.base_url, body)?;
        schemes::sign(self.call.secrets, self.destination, token, outgoing, &mut request)?;
        if let Some(long) = self.call.within {
            long.server_link().note_keys(&self.call.secrets.redactor());
        }
        Ok(request)
    }
}

impl Drop for Exchange<'_> {
    /// Whatever broke one of the preset's connections has most likely broken its idle ones too.
    fn drop(&mut self) {
        if !self.has_reply {
            self.call.connections.forget(self.call.target.cache_key, &self.client);
        }
    }
}
