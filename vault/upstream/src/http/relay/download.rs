//! An upstream's reply on its way to a program: decoded, redacted, and framed anew.

use anyhow::{Context, Error, Result, bail, ensure};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{Response, StatusCode};
use hyper::body::{Body, Incoming};
use policy::{GitStep, ProxiedRequest};
use protocol::result_limits::ResultLimits;
use redact::{Fill, HiddenFields, head_for_program, whole_body_for_program};
use tokio::sync::SetOnce;

use super::idle_timeout::IdleTimeout;
use super::whole_body;
use crate::call::Call;
use crate::client_stream::ClientStream;
use crate::http::body::{Decoded, Extent, check_searchable, describes_encoded_bytes, is_encoded, text_of};
use crate::http::body_feed::Uploaded;
use crate::http::redacted_body::RedactedBody;
use crate::http::reported_failure::{self, LONGEST_REPORT_BYTES};
use crate::http::stored_object::passes_as_stored;

/// A body that states at most this length is read whole, so that a mark may change its length and JSON stays JSON.
const SMALL_BYTES: u64 = 64 << 10;

/// These headers frame a message, lead a program past the proxy, or hand it a credential.
const LEFT_OUT: [&str; 11] = [
    "alt-svc",
    "authentication-info",
    "connection",
    "content-length",
    "keep-alive",
    "proxy-authenticate",
    "set-cookie",
    "set-cookie2",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) struct Download<'a> {
    pub call: &'a Call<'a>,
    pub program: &'a dyn ClientStream,
    pub checked: &'a ProxiedRequest,
    pub idle_timeout: &'a IdleTimeout,
    /// Set when the request's body has ended.
    pub uploaded: &'a SetOnce<Uploaded>,
}

impl Download<'_> {
    /// Gives the failure that the body reports beside a status of success, if it does.
    pub async fn run(&self, response: Response<Incoming>) -> Result<Option<String>> {
        let (head, body) = response.into_parts();
        let status = head.status;
        self.pass_on(&head, body).await.with_context(|| format!("status {}", status.as_u16()))
    }

    async fn pass_on(&self, head: &Parts, body: Incoming) -> Result<Option<String>> {
        ensure!(!head.status.is_informational(), "the upstream switched protocols, which `exec` does not carry");
        if body.is_end_stream() {
            self.wait_for_upload(head).await?;
            // After HEAD, this is the length that a GET would have.
            let length = text_of(&head.headers, CONTENT_LENGTH).parse().ok().filter(|_| !self.decodes(head));
            self.send_head(head, length).await?;
            return Ok(None);
        }
        check_searchable(&head.headers, &self.call.secrets.redactor())?;
        let length = body.size_hint().exact().filter(|_| !self.decodes(head));
        let is_part = head.status == StatusCode::PARTIAL_CONTENT;
        let limits = &self.call.target.preset.result;
        match self.checked.git.as_ref().map(|route| route.step) {
            Some(GitStep::LfsBatch) => self.send_whole(head, body, &ResultLimits::default()).await,
            // git's lines state their own lengths.
            Some(_) => self.stream(head, body, length, Fill::SameLength, None).await,
            None if passes_as_stored(self.call, head) => {
                self.stream(head, body, length, Fill::SameLength, limits.max_bytes).await
            }
            None if is_part && limits.looks_at_fields() => {
                bail!(
                    "the body is withheld: the preset's fields cannot be found in a part of a reply. Leave `Range` out"
                )
            }
            None if limits.looks_at_fields() || limits.max_bytes.is_some() => self.send_whole(head, body, limits).await,
            None => match length {
                Some(..=SMALL_BYTES) if !is_part => self.send_whole(head, body, limits).await,
                Some(_) => self.stream(head, body, length, Fill::SameLength, None).await,
                None => self.stream(head, body, None, Fill::Mark, None).await,
            },
        }
    }

    /// Whether the program gets other bytes than those that the upstream's headers describe.
    fn decodes(&self, head: &Parts) -> bool {
        is_encoded(&head.headers) && !passes_as_stored(self.call, head)
    }

    /// A program stops sending once it has a whole reply. So a success is complete only when the upstream has the whole request.
    async fn wait_for_upload(&self, head: &Parts) -> Result<()> {
        if !head.status.is_success() {
            return Ok(());
        }
        self.idle_timeout.run(async { self.uploaded.wait().await.require_whole() }).await
    }

    async fn send_head(&self, head: &Parts, length: Option<u64>) -> Result<()> {
        let decodes = self.decodes(head);
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let headers =
            headers.filter(|(name, _)| !(LEFT_OUT.contains(name) || (decodes && describes_encoded_bytes(name))));
        let hidden = HiddenFields(&self.call.target.preset.result.hidden);
        let redactor = self.call.secrets.redactor();
        let head = head_for_program(head.status.as_u16(), headers, length, &redactor, hidden);
        self.program.send_message(head.into_message()).await
    }

    async fn send_whole(&self, head: &Parts, body: Incoming, limits: &ResultLimits) -> Result<Option<String>> {
        let mut share = self.call.reply_memory.share();
        let limit = limits.read_limit();
        let mut body = Decoded::new(body, &head.headers).counted_in(self.call.traffic);
        let mut bytes = Vec::new();
        let extent = self
            .idle_timeout
            .run(body.read_into(&mut bytes, limit, &mut share, &|| self.idle_timeout.restart()))
            .await?;
        ensure!(
            extent == Extent::Whole,
            "the body is withheld: it is over {limit} bytes, and must be read whole for the preset's \
             `hidden_fields`, `response_fields` or `max_response_bytes`. Ask for less"
        );
        let is_json = text_of(&head.headers, CONTENT_TYPE).contains("json");
        let clean =
            whole_body_for_program(&bytes, is_json, &self.call.secrets.redactor(), limits).map_err(Error::msg)?;
        let reported_failure = self.failure_reported_in(head, &bytes);
        drop(bytes);
        self.wait_for_upload(head).await?;
        self.send_head(head, Some(clean.size() as u64)).await?;
        whole_body::send(self.call, self.program, clean, share).await?;
        Ok(reported_failure)
    }

    async fn stream(
        &self,
        head: &Parts,
        body: Incoming,
        length: Option<u64>,
        fill: Fill,
        most_bytes: Option<usize>,
    ) -> Result<Option<String>> {
        let mut body = RedactedBody::new(self.call, head, body, fill, most_bytes)?;
        self.send_head(head, length).await?;
        let mut start = Vec::new();
        while let Some(clean) = self.idle_timeout.run(body.next()).await? {
            if body.may_be_complete() {
                self.wait_for_upload(head).await?;
            }
            if start.len() <= LONGEST_REPORT_BYTES {
                start.extend_from_slice(clean.as_bytes());
            }
            self.program.send_bytes(clean).await?;
        }
        Ok(self.failure_reported_in(head, &start))
    }

    fn failure_reported_in(&self, head: &Parts, body: &[u8]) -> Option<String> {
        reported_failure::in_body(&self.checked.head.method, head.status, body, &self.call.secrets.redactor())
    }
}
