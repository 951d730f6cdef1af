//! An HTTP request that has passed the allow-list.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use protocol::operation::WantedPart;
use serde::Serialize;

use super::files::CheckedFiles;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A request as it goes on the wire, but for the base URL and the credential.
#[derive(Debug, Default, Serialize)]
pub struct HttpRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    pub agent_headers: Vec<(String, String)>,
    /// Fixed headers and the content type, where the agent's do not replace them.
    pub preset_headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub files: CheckedFiles,
    pub wanted: WantedPart,
}

impl HttpRequest {
    pub fn url(&self, base_url: &str) -> String {
        let separator = if self.query.is_empty() { "" } else { "?" };
        format!("{base_url}{}{separator}{}", self.path, self.query)
    }

    pub fn headers(&self) -> impl Iterator<Item = &(String, String)> {
        self.agent_headers.iter().chain(&self.preset_headers)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(set, _)| set == name).map(|(_, value)| value.as_str())
    }

    /// Empty if the request has no content type.
    pub(super) fn content_type(&self) -> &str {
        self.header("content-type").unwrap_or_default()
    }
}

/// `text` with everything but letters, digits and `-_.~` percent-encoded.
pub fn url_encoded(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}
