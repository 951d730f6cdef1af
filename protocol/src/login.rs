//! What passes in the exchange behind `server login` and `server logout`. No token passes here.
//!
//! For a login, the vault streams a [`Link`], and the command streams back an [`AuthorizationResponse`].

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum SignInTask {
    /// The command waits for the browser on this port of 127.0.0.1. The reply is a [`LoggedIn`].
    LogIn { port: u16 },
    /// Has the issuer revoke the stored tokens.
    Revoke,
}

/// Where the user signs in.
#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
    /// Tells the response to this link from any other.
    pub state: String,
    pub scopes: Vec<String>,
}

/// The parameters of the address that the browser was sent back to.
pub type AuthorizationResponse = HashMap<String, String>;

#[derive(Serialize, Deserialize)]
pub struct LoggedIn {
    pub has_refresh_token: bool,
}

pub fn redirect_uri(port: u16) -> String {
    format!("http://127.0.0.1:{port}/callback")
}
