//! An upstream's reply on its way to a program: decoded, redacted, and framed anew.

use anyhow::{Context, Error, Result, bail, ensure};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{Response, StatusCode};
use hyper::body::{Body, Incoming};
use policy::{GitStep, ProgramRequest, ResultLimits};
use redact::{Fill, HiddenFields, StreamRedactor, head_for_program, whole_body_for_program};

use super::silence::Silence;
use crate::call::Call;
use crate::http::body::{self, Decoded, Held, check_searchable, text_of};
use crate::program::Program;

/// A body that states at most this length is read whole, so that a mark may change its length and JSON stays JSON.
const SMALL_BYTES: u64 = 64 << 10;

/// These frame a message, lead a program past the proxy, or hand it a credential.
const LEFT_OUT: [&str; 12] = [
    "alt-svc",
    "authentication-info",
    "connection",
    "content-encoding",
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
    pub program: &'a dyn Program,
    pub checked: &'a ProgramRequest,
    pub silence: &'a Silence,
}

impl Download<'_> {
    pub async fn run(&self, response: Response<Incoming>) -> Result<()> {
        let (head, body) = response.into_parts();
        let status = head.status;
        self.pass_on(&head, body).await.with_context(|| format!("status {}", status.as_u16()))
    }

    async fn pass_on(&self, head: &Parts, body: Incoming) -> Result<()> {
        ensure!(!head.status.is_informational(), "the upstream switched protocols, which `exec` does not carry");
        if body.is_end_stream() {
            // After HEAD, this is the length that a GET would have.
            return self.send_head(head, text_of(&head.headers, CONTENT_LENGTH).parse().ok());
        }
        check_searchable(&head.headers, &self.call.secrets.redactor())?;
        let is_plain = !head.headers.contains_key(CONTENT_ENCODING);
        let length = body.size_hint().exact().filter(|_| is_plain);
        let is_part = head.status == StatusCode::PARTIAL_CONTENT;
        let limits = &self.call.target.preset.result;
        match self.checked.git.as_ref().map(|route| route.step) {
            Some(GitStep::LfsBatch) => self.send_whole(head, body, &ResultLimits::default()).await,
            // git's lines state their own lengths.
            Some(_) => self.stream(head, body, length, Fill::SameLength).await,
            None if is_part && limits.looks_at_fields() => {
                bail!(
                    "the body is withheld: the preset's fields cannot be found in a part of a reply. Leave `Range` out"
                )
            }
            None if limits.looks_at_fields() || limits.max_bytes.is_some() => self.send_whole(head, body, limits).await,
            None => match length {
                Some(..=SMALL_BYTES) if !is_part => self.send_whole(head, body, limits).await,
                Some(_) => self.stream(head, body, length, Fill::SameLength).await,
                None => self.stream(head, body, None, Fill::Mark).await,
            },
        }
    }

    fn send_head(&self, head: &Parts, length: Option<u64>) -> Result<()> {
        let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
        let headers = headers.filter(|(name, _)| !LEFT_OUT.contains(name));
        // A checksum is of the body as it came, and the program gets it decoded.
        let is_encoded = head.headers.contains_key(CONTENT_ENCODING);
        let headers = headers.filter(|(name, _)| !(is_encoded && is_checksum(name)));
        let hidden = HiddenFields(&self.call.target.preset.result.hidden);
        let redactor = self.call.secrets.redactor();
        self.program.send_head(head_for_program(head.status.as_u16(), headers, length, &redactor, hidden))
    }

    async fn send_whole(&self, head: &Parts, body: Incoming, limits: &ResultLimits) -> Result<()> {
        let mut share = self.call.reply_memory.share();
        let limit = limits.read_limit();
        let mut body = Decoded::new(body, &head.headers).counted_in(self.call.traffic);
        let mut bytes = Vec::new();
        let held =
            self.silence.watch(body.read_into(&mut bytes, limit, &mut share, &|| self.silence.restart())).await?;
        ensure!(
            held == Held::Whole,
            "the body is withheld: it is over {limit} bytes, and must be read whole for the preset's \
             `hidden_fields`, `response_fields` or `max_response_bytes`. Ask for less"
        );
        let is_json = text_of(&head.headers, CONTENT_TYPE).contains("json");
        let clean =
            whole_body_for_program(&bytes, is_json, &self.call.secrets.redactor(), limits).map_err(Error::msg)?;
        drop(bytes);
        self.send_head(head, Some(clean.size() as u64))?;
        self.program.send_bytes(clean).await
    }

    async fn stream(&self, head: &Parts, body: Incoming, length: Option<u64>, fill: Fill) -> Result<()> {
        // An encoding that cannot be undone is refused before the head goes out.
        body::is_gzip(&head.headers)?;
        let mut body = Decoded::new(body, &head.headers).counted_in(self.call.traffic);
        let mut redactor = StreamRedactor::new(self.call.secrets.redactor(), fill);
        self.send_head(head, length)?;
        while let Some(piece) = self.silence.watch(body.next()).await? {
            redactor.push(&piece);
            self.program.send_bytes(redactor.release()).await?;
        }
        self.program.send_bytes(redactor.finish()).await
    }
}

fn is_checksum(header: &str) -> bool {
    header.starts_with("x-amz-checksum-")
        || header.ends_with("digest")
        || ["content-md5", "x-goog-hash"].contains(&header)
}
