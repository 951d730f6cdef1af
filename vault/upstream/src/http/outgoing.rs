//! A checked request as it goes out, before it is signed.

use anyhow::Result;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING, USER_AGENT};
use http::{HeaderValue, Request};
use policy::HttpRequest;

use super::client::OUR_NAME;

pub(super) struct Outgoing<'a> {
    pub head: &'a HttpRequest,
    /// All of the body, unless it streams.
    pub body: &'a [u8],
    /// `None` if only the body's end will tell.
    pub length: Option<u64>,
    /// The type of a body that is made here, such as a multipart form.
    pub content_type: Option<&'a str>,
    /// What stands for the body in a signature. Without it, `body` is hashed.
    pub payload_hash: Option<&'a str>,
    pub is_git: bool,
}

impl Outgoing<'_> {
    pub fn build<B>(&self, base_url: &str, body: B) -> Result<Request<B>> {
        let mut request = Request::builder().method(self.head.method.as_str()).uri(self.head.url(base_url));
        for (name, value) in self.head.headers() {
            request = request.header(name, value.as_bytes());
        }
        if let Some(content_type) = self.content_type {
            request = request.header(CONTENT_TYPE, content_type);
        }
        let mut request = request.body(body)?;
        let headers = request.headers_mut();
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(OUR_NAME));
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        // A compressed reply is shorter where an agent's guess repeats a secret in it. Even the machine's counters of
        // network traffic would tell that, so compression is never asked for.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // Some servers answer 411 to a write that has no length.
        let is_write = matches!(self.head.method.as_str(), "POST" | "PUT" | "PATCH");
        match self.length {
            Some(0) if !is_write => None,
            Some(length) => headers.insert(CONTENT_LENGTH, length.into()),
            None => headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked")),
        };
        Ok(request)
    }
}
