//! What `server login` leaves in the store, as one secret. The vault replaces it at each refresh.

use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub const FORMAT: u32 = 1;

/// It holds all that a refresh needs, so that whoever replaces it can have no other secret sent to their `token_url`.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredLogin {
    pub format: u32,
    /// The server's `url`. The tokens go to no other.
    pub url: String,
    /// What the tokens were asked for, as RFC 8707 has it.
    pub resource: String,
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Option<Zeroizing<String>>,
    /// Or else in a Basic pair.
    pub secret_in_body: bool,
    pub access_token: Zeroizing<String>,
    pub refresh_token: Option<Zeroizing<String>>,
    /// In seconds since 1970.
    pub expires_at: Option<i64>,
}
