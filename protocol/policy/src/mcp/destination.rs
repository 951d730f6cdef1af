//! Where a guarded server is, and how the vault signs in to a remote server.

use crate::http::destination::HttpDestination;

/// The secret that `server login` stores, after the name of the server's rules.
pub const LOGIN_SECRET: &str = "/oauth";

#[derive(Debug, Clone)]
pub struct Remote {
    pub url: String,
    /// The `base_url` in here is the origin alone, since a server may care about the slash at the end of its path.
    pub http: HttpDestination,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    /// Set with `auth.type = "oauth"`.
    pub login: Option<LoginSettings>,
}

/// The settings for `server login`. Without a `client_id`, that command registers a client.
#[derive(Debug, Clone)]
pub struct LoginSettings {
    pub client_id: Option<String>,
    /// The name of a secret.
    pub client_secret: Option<String>,
    pub scopes: Vec<String>,
    /// The issuer that the owner chose, in place of the issuer that the server names.
    pub issuer: Option<String>,
    /// What to ask tokens for, in place of what the server calls itself. Empty to name no resource.
    pub resource: Option<String>,
}

#[derive(Debug, Clone)]
pub enum McpDestination {
    Local,
    Remote(Box<Remote>),
}

impl McpDestination {
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Local => None,
            Self::Remote(remote) => Some(remote),
        }
    }
}
