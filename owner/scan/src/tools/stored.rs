//! A key that a tool has stored. It holds no part of the value.

use detect::{Detected, known_key};

pub struct StoredKey {
    /// A line's number or a setting's name, and never the file's own text.
    pub place: String,
    pub host: Option<String>,
    pub detected: Detected,
    /// Replaces the tool's usual advice.
    pub own_advice: Option<&'static str>,
}

impl StoredKey {
    /// `address` is a host or a URL, and may be empty.
    pub fn new(place: String, address: &str, detected: Detected) -> Self {
        Self { place, host: host_in(address), detected, own_advice: None }
    }

    pub fn on_line(number: usize, address: &str, detected: Detected) -> Self {
        Self::new(Self::line(number), address, detected)
    }

    pub fn line(number: usize) -> String {
        format!("line {number}")
    }
}

/// The host alone, since the rest of a URL may hold a key. A word with no dot may be a misplaced key too.
fn host_in(address: &str) -> Option<String> {
    let after_scheme = address.split_once("//").map_or(address, |(_, rest)| rest);
    let (login, after_login) = after_scheme.rsplit_once('@').unwrap_or(("", after_scheme));
    // The `@` may then be inside a key in the query.
    if login.contains('?') {
        return None;
    }
    let host = after_login.split(['/', ':', '?', '"', ' ']).next()?;
    let ending = host.rsplit_once('.')?.1;
    let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    (is_name && !ending.is_empty() && known_key(host).is_none()).then(|| host.to_ascii_lowercase())
}
