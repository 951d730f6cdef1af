//! A preset's `auth` table: how the secret gets into an HTTP request.

use super::http::Origin;
use super::keys::Keys;
use crate::policy::headers;

#[derive(Debug, Clone)]
pub enum Auth {
    /// A client certificate is the only credential.
    None,
    /// `bearer` is this too, with the name `authorization` and the prefix `Bearer `.
    Header {
        name: String,
        prefix: String,
        secret: String,
    },
    Basic {
        username: String,
        secret: String,
    },
    Query {
        name: String,
        secret: String,
    },
    OAuth2(OAuth2),
    AwsSigV4(AwsSigV4),
    GithubApp(GithubApp),
}

/// Where access tokens come from.
#[derive(Debug, Clone)]
pub struct Issuer {
    pub url: String,
    pub origin: Origin,
}

/// `client_secret` and `refresh_token` are names of secrets. Without the latter, the grant is `client_credentials`.
#[derive(Debug, Clone)]
pub struct OAuth2 {
    pub issuer: Issuer,
    pub client_id: String,
    pub client_secret: Option<String>,
    pub refresh_token: Option<String>,
    pub scopes: Vec<String>,
    pub secret_in_body: bool,
}

/// The last three are names of secrets.
#[derive(Debug, Clone)]
pub struct AwsSigV4 {
    pub region: String,
    pub service: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

#[derive(Debug, Clone)]
pub struct GithubApp {
    pub issuer: Issuer,
    pub app_id: String,
    pub private_key: String,
}

type Reader = fn(&mut Keys, &str) -> Result<Auth, String>;

const TYPES: &[(&str, (&[&str], Reader))] = &[
    ("bearer", (&["secret"], bearer)),
    ("header", (&["name", "prefix", "secret"], header)),
    ("basic", (&["username", "secret"], basic)),
    ("query", (&["name", "secret"], query)),
    (
        "oauth2",
        (&["grant", "token_url", "client_id", "client_secret", "refresh_token", "scopes", "client_auth"], oauth2),
    ),
    ("aws_sigv4", (&["region", "service", "access_key_id", "secret_access_key", "session_token"], aws_sigv4)),
    ("github_app", (&["app_id", "installation_id", "private_key", "api_url"], github_app)),
];

impl Auth {
    pub(super) fn read(mut keys: Keys, base_url: &str) -> Result<Self, String> {
        let any_type: Vec<&str> =
            TYPES.iter().flat_map(|(_, (known, _))| known.iter().copied()).chain(["type"]).collect();
        keys.only(&any_type)?;
        let (known, read) = keys.required_word("type", TYPES)?;
        keys.only(known)?;
        read(&mut keys, base_url)
    }

    pub fn secrets(&self) -> Vec<&str> {
        let names = match self {
            Self::None => Vec::new(),
            Self::Header { secret, .. } | Self::Basic { secret, .. } | Self::Query { secret, .. } => vec![secret],
            Self::OAuth2(oauth) => oauth.client_secret.iter().chain(&oauth.refresh_token).collect(),
            Self::AwsSigV4(aws) => {
                [&aws.access_key_id, &aws.secret_access_key].into_iter().chain(&aws.session_token).collect()
            }
            Self::GithubApp(app) => vec![&app.private_key],
        };
        names.into_iter().map(String::as_str).collect()
    }

    pub fn issuer(&self) -> Option<&Issuer> {
        match self {
            Self::OAuth2(OAuth2 { issuer, .. }) | Self::GithubApp(GithubApp { issuer, .. }) => Some(issuer),
            _ => None,
        }
    }

    /// The header that carries the credential.
    pub(super) fn header(&self) -> &str {
        match self {
            Self::Header { name, .. } => name,
            Self::AwsSigV4(_) => "x-amz-security-token",
            _ => "authorization",
        }
    }

    /// Parameters that carry a credential, which an agent may not send.
    pub(super) fn parameters(&self) -> Vec<String> {
        match self {
            Self::Query { name, .. } => vec![name.clone()],
            Self::AwsSigV4(_) => {
                ["X-Amz-Credential", "X-Amz-Signature", "X-Amz-Security-Token"].map(str::to_owned).into()
            }
            _ => Vec::new(),
        }
    }
}

fn bearer(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    Ok(Auth::Header { name: "authorization".to_owned(), prefix: "Bearer ".to_owned(), secret: keys.secret("secret")? })
}

fn header(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    let name = headers::name(&keys.required::<String>("name")?).filter(|name| !headers::steers_request(name));
    let name = name.ok_or_else(|| keys.problem("name", "must be the name of a header that can carry a key"))?;
    let prefix: String = keys.or_default("prefix")?;
    if !headers::is_value(&prefix) {
        return Err(keys.problem("prefix", "must not hold control characters"));
    }
    Ok(Auth::Header { name, prefix, secret: keys.secret("secret")? })
}

fn basic(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    let username: String = keys.required("username")?;
    if username.contains(':') {
        return Err(keys.problem("username", "must not hold a colon"));
    }
    Ok(Auth::Basic { username, secret: keys.secret("secret")? })
}

fn query(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    Ok(Auth::Query { name: keys.filled("name")?, secret: keys.secret("secret")? })
}

fn issuer(keys: &Keys, key: &str, url: String) -> Result<Issuer, String> {
    Ok(Issuer {
        origin: Origin::of(url.split('?').next().unwrap_or_default()).map_err(|problem| keys.problem(key, problem))?,
        url,
    })
}

fn oauth2(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    let refreshes = keys.required_word("grant", &[("refresh_token", true), ("client_credentials", false)])?;
    if !refreshes && keys.has("refresh_token") {
        return Err(keys.problem("refresh_token", "needs `grant = \"refresh_token\"`"));
    }
    let url = keys.required("token_url")?;
    Ok(Auth::OAuth2(OAuth2 {
        issuer: issuer(keys, "token_url", url)?,
        client_id: keys.filled("client_id")?,
        client_secret: if refreshes {
            keys.optional_secret("client_secret")?
        } else {
            Some(keys.secret("client_secret")?)
        },
        refresh_token: refreshes.then(|| keys.secret("refresh_token")).transpose()?,
        scopes: keys.or_default("scopes")?,
        secret_in_body: keys.word("client_auth", &[("basic", false), ("body", true)])?.unwrap_or_default(),
    }))
}

fn aws_sigv4(keys: &mut Keys, _: &str) -> Result<Auth, String> {
    Ok(Auth::AwsSigV4(AwsSigV4 {
        region: keys.filled("region")?.to_ascii_lowercase(),
        service: keys.filled("service")?.to_ascii_lowercase(),
        access_key_id: keys.secret("access_key_id")?,
        secret_access_key: keys.secret("secret_access_key")?,
        session_token: keys.optional_secret("session_token")?,
    }))
}

fn github_app(keys: &mut Keys, base_url: &str) -> Result<Auth, String> {
    let installation = keys.text_or_number("installation_id")?.and_then(|id| id.parse::<u64>().ok());
    let installation = installation.ok_or_else(|| keys.problem("installation_id", "must be given, as a number"))?;
    // GitHub Enterprise Server has its API below /api/v3.
    let host = base_url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    let usual = if base_url[host.len()..].starts_with("/api/") { host + "/api/v3" } else { host };
    let url = format!(
        "{}/app/installations/{installation}/access_tokens",
        keys.optional::<String>("api_url")?.unwrap_or(usual).trim_end_matches('/')
    );
    Ok(Auth::GithubApp(GithubApp {
        issuer: issuer(keys, "api_url", url)?,
        app_id: keys.text_or_number("app_id")?.ok_or_else(|| keys.problem("app_id", "is missing"))?,
        private_key: keys.secret("private_key")?,
    }))
}
