//! A program's request that has passed the allow-list.

use protocol::git::RefUpdate;
use protocol::program::ProxiedBody;
use serde::Serialize;

use crate::http::fields::{FieldScan, gunzip};
use crate::http::git::route::GitRoute;
use crate::http::request::HttpRequest;

#[derive(Debug, Serialize)]
pub struct ProxiedRequest {
    /// Where the program meant the request to go.
    pub base_url: String,
    /// The method, URL and headers. The body is in `body`, and never in here.
    pub head: HttpRequest,
    pub body: ProxiedBody,
    /// What each chunk of the body's rest must pass before it is sent.
    pub scan: Option<FieldScan>,
    /// For SigV4: what stands for the body in the signature. With `None` the body is whole, and is hashed.
    pub payload_hash: Option<String>,
    pub git: Option<GitRoute>,
    pub updates: Vec<RefUpdate>,
    /// The items of `updates` that must be shown to be fast-forwards before anything is sent.
    pub unforced: Vec<RefUpdate>,
}

impl ProxiedRequest {
    /// The body with its gzip encoding undone. `None` if it has no such encoding, still streams or cannot be unpacked.
    pub fn gunzipped_body(&self) -> Option<Vec<u8>> {
        let is_gzip = self.head.header("content-encoding").is_some_and(|name| name.eq_ignore_ascii_case("gzip"));
        gunzip(self.body.whole().filter(|_| is_gzip)?).ok()
    }
}
