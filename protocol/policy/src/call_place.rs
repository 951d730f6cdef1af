//! Where a call goes, as the audit log stores it in fields of its own.

use serde::Deserialize;

#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Place {
    /// The HTTP or MCP method, or a word such as `exec` or `query`.
    pub method: String,
    pub host: Option<String>,
    /// A URL's whole path, a remote file, or the name of a tool, a query or a table.
    pub path: Option<String>,
    /// The line of an SSH command.
    pub command: Option<String>,
    /// Whether the call could change something, as far as that can be told before it is checked.
    pub writes: bool,
}

/// Splits a URL into its scheme with its authority, and its path.
pub fn split_url(url: &str) -> (&str, &str) {
    url.split_at(url.match_indices('/').nth(2).map_or(url.len(), |(at, _)| at))
}
