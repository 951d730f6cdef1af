//! What `server login` leaves in the store, as one secret. The vault replaces it at each refresh.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use zeroize::Zeroizing;

pub const FORMAT: u32 = 1;
const LONGEST_SECONDS: u32 = 30 * 86_400;

/// A login holds all that a refresh needs, so that whoever replaces it can have no other secret sent to their `token_url`.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredLogin {
    pub format: u32,
    /// The server's `url`. The tokens go to no other.
    pub url: String,
    /// What the tokens were asked for, as RFC 8707 has it. Empty if the issuer is not told.
    pub resource: String,
    pub token_url: String,
    /// Absent where the issuer names none, and in the logins of 0.8.0.
    pub revocation_url: Option<String>,
    pub client_id: String,
    pub client_secret: Option<Zeroizing<String>>,
    /// Whether the client's secret goes in the request's body. Otherwise it goes in a Basic pair.
    pub secret_in_body: bool,
    pub access_token: Zeroizing<String>,
    pub refresh_token: Option<Zeroizing<String>>,
    /// When the token expires, in seconds since 1970 and a little early. With no such time, a token is used until it is refused.
    pub expires_at: Option<i64>,
}

impl StoredLogin {
    /// `None` if it is damaged, or of another format. The parser's own error could quote a token.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|login: &Self| login.format == FORMAT)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("it holds only texts and numbers")
    }
}

/// A little less than a token lasts, by its issuer's `expires_in`: a number, or from some its digits in quotes.
pub fn seconds_to_use(expires_in: &Value) -> Option<u32> {
    let seconds = (expires_in.to_string().trim_matches('"').parse::<f64>().ok()? as u32).min(LONGEST_SECONDS);
    Some(seconds - (seconds / 10).min(60))
}
