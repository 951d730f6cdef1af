//! How a secret gets into an HTTP request.

use serde::{Deserialize, Serialize};

use super::path::Path;
use crate::origin::Origin;

/// A preset's `auth` table.
#[derive(Debug, Clone)]
pub enum Scheme {
    /// A client certificate is the only credential.
    None,
    /// The types `headers`, `header` and `bearer`. The last has the name `authorization` and the prefix `Bearer `.
    Headers(Vec<SecretHeader>),
    Basic {
        username: String,
        secret: String,
    },
    Query {
        name: String,
        secret: String,
    },
    /// The prefix and the key go between the base URL and the call's path.
    Path {
        prefix: String,
        secret: String,
    },
    OAuth2(OAuth2),
    AwsSigV4(AwsSigV4),
    GithubApp(GithubApp),
    /// A remote MCP server's own OAuth. The secret is what `server login` has stored.
    Login {
        secret: String,
    },
}

#[derive(Debug, Clone)]
pub struct SecretHeader {
    pub name: String,
    pub prefix: String,
    pub secret: String,
}

/// A signature covers one spelling only, so these parts of a request are sent in that spelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignedSpelling {
    Nothing,
    Query,
    QueryAndPath,
}

/// Where access tokens come from.
#[derive(Debug, Clone)]
pub struct Issuer {
    pub url: String,
    pub origin: Origin,
}

#[derive(Debug, Clone)]
pub struct OAuth2 {
    pub issuer: Issuer,
    pub client_id: String,
    pub grant: OAuth2Grant,
    pub scopes: Vec<String>,
    pub secret_in_body: bool,
    /// Further fields of the token request, such as `audience`.
    pub parameters: Vec<(String, String)>,
}

/// Each field is the name of a secret.
#[derive(Debug, Clone)]
pub enum OAuth2Grant {
    ClientCredentials { client_secret: String },
    RefreshToken { client_secret: Option<String>, refresh_token: String },
}

impl OAuth2Grant {
    pub fn client_secret(&self) -> Option<&str> {
        match self {
            Self::ClientCredentials { client_secret } => Some(client_secret),
            Self::RefreshToken { client_secret, .. } => client_secret.as_deref(),
        }
    }

    pub fn refresh_token(&self) -> Option<&str> {
        match self {
            Self::ClientCredentials { .. } => None,
            Self::RefreshToken { refresh_token, .. } => Some(refresh_token),
        }
    }
}

/// `access_key_id`, `secret_access_key` and `session_token` are names of secrets.
#[derive(Debug, Clone)]
pub struct AwsSigV4 {
    pub region: String,
    pub service: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

impl AwsSigV4 {
    pub fn is_s3(&self) -> bool {
        S3_SIGNING_NAMES.contains(&self.service.as_str())
    }
}

#[derive(Debug, Clone)]
pub struct GithubApp {
    pub issuer: Issuer,
    pub app_id: String,
    /// The name of a secret.
    pub private_key: String,
}

/// The service names under which S3 signs, always by S3's own rules.
const S3_SIGNING_NAMES: [&str; 4] = ["s3", "s3-object-lambda", "s3-outposts", "s3express"];

impl Scheme {
    /// The names of all the secrets that the scheme uses.
    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::None => Vec::new(),
            Self::Headers(headers) => headers.iter().map(|header| header.secret.as_str()).collect(),
            Self::Basic { secret, .. }
            | Self::Query { secret, .. }
            | Self::Path { secret, .. }
            | Self::Login { secret } => vec![secret],
            Self::OAuth2(OAuth2 { grant, .. }) => {
                grant.client_secret().into_iter().chain(grant.refresh_token()).collect()
            }
            Self::AwsSigV4(aws) => {
                let mut names = vec![aws.access_key_id.as_str(), &aws.secret_access_key];
                names.extend(aws.session_token.as_deref());
                names
            }
            Self::GithubApp(app) => vec![&app.private_key],
        }
    }

    /// Where the scheme exchanges its secrets for access tokens, if the config names such a place.
    pub fn issuer(&self) -> Option<&Issuer> {
        match self {
            Self::OAuth2(oauth) => Some(&oauth.issuer),
            Self::GithubApp(app) => Some(&app.issuer),
            _ => None,
        }
    }

    /// The headers that carry a credential, which an agent may not send.
    pub fn credential_headers(&self) -> Vec<String> {
        match self {
            Self::Headers(headers) => headers.iter().map(|header| header.name.clone()).collect(),
            Self::AwsSigV4(_) => vec!["x-amz-security-token".to_owned()],
            _ => vec!["authorization".to_owned()],
        }
    }

    /// The parameters that carry a credential, which an agent may not send.
    pub fn credential_parameters(&self) -> Vec<String> {
        match self {
            Self::Query { name, .. } => vec![name.clone()],
            Self::AwsSigV4(_) => {
                ["X-Amz-Credential", "X-Amz-Signature", "X-Amz-Security-Token"].map(str::to_owned).into()
            }
            _ => Vec::new(),
        }
    }

    pub fn signed_spelling(&self) -> SignedSpelling {
        match self {
            Self::AwsSigV4(aws) if aws.is_s3() => SignedSpelling::QueryAndPath,
            Self::AwsSigV4(_) => SignedSpelling::Query,
            _ => SignedSpelling::Nothing,
        }
    }
}

/// Whether `path` can be sent as it is, with nothing to encode, decode or resolve.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains(['?', '%']) && Path::parse(path).is_ok_and(|parsed| parsed.sent == path)
}
