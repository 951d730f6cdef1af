//! Sending a checked request: one module for each kind of upstream.

mod http;
mod http_client;
mod http_reply;
mod tls;

use anyhow::Result;
use protocol::config::Target;
use protocol::policy::{Checked, Request};

use crate::catalog::Entry;
use crate::gate::Permit;
use crate::kept::Kept;
use crate::redact::Redacted;

pub(crate) struct Outcome {
    pub result: Redacted,
    /// For the audit log: the HTTP status, the exit code, or else 200.
    pub status: i64,
}

/// By preset name.
#[derive(Default)]
pub(crate) struct Connections {
    http: Kept<http_client::Client>,
}

impl Connections {
    pub fn sweep(&self) {
        self.http.sweep();
    }
}

pub(crate) async fn send(permit: &Permit<'_>, entry: &Entry, checked: &Checked) -> Result<Outcome> {
    match (checked.request(), &entry.preset.target) {
        (Request::Http(request), Target::Http(target)) => http::send(permit, entry, target, request).await,
    }
}
