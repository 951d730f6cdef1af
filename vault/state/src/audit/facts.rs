//! What a call's two records say of it in fields of their own. Each is JSON in its record's `detail`.

use serde::Serialize;

/// Known before the call starts.
#[derive(Clone, Default, Serialize)]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Under `exec`, the name that the program gives itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<String>,
    pub run: String,
    /// Whether it could change something.
    pub writes: bool,
    /// Where the owner said yes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_on: Option<&'static str>,
    /// The command that would allow a refused call. The stored format calls it `cure`.
    #[serde(rename = "cure", skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// With `audit_detail = "full"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sent: Option<String>,
}

/// Known at its end.
#[derive(Clone, Copy, Serialize)]
pub struct Bytes {
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// Of a reply that reports a failure beside a status of success. Any other status is the outcome itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<i64>,
    /// It was allowed, and failed before anything was sent. So it is no write after all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unsent: bool,
}
