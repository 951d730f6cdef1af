//! What `server login` and `server logout` say to the vault that speaks with the issuer. No token passes here.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::frame::Message;

/// The parameters of the address that the browser was sent back to.
pub type AuthorizationResponse = HashMap<String, String>;

#[derive(Serialize, Deserialize)]
pub enum ToLoginVault {
    /// The command waits for the browser on this port of 127.0.0.1.
    LogIn { port: u16 },
    /// Follows the vault's `Link`.
    Response(AuthorizationResponse),
    /// Has the issuer revoke the stored tokens.
    Revoke,
}

#[derive(Serialize, Deserialize)]
pub enum FromLoginVault {
    Link(Link),
    LoggedIn { has_refresh_token: bool },
    Revoked,
    Failed { reason: String },
}

/// Where the user signs in.
#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    /// Tells the response to this link from any other.
    pub state: String,
    pub scopes: Vec<String>,
}

pub fn redirect_uri(port: u16) -> String {
    format!("http://127.0.0.1:{port}/callback")
}

impl Message for ToLoginVault {
    const MAX_BYTES: usize = 1 << 20;
}

impl Message for FromLoginVault {
    const MAX_BYTES: usize = 8 << 20;
}
