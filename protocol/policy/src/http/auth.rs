//! A preset's `auth` table: how the secret gets into an HTTP request. `SCHEMES` is the table of ways.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::headers;
use super::path::Path;
use crate::origin::Origin;
use crate::table::TableReader;

/// A scheme, with what the rest of the policy must know about it.
#[derive(Debug, Clone)]
pub struct Auth {
    pub scheme: Scheme,
    /// The names of all the secrets that it uses.
    pub secrets: Vec<String>,
    pub issuer: Option<Issuer>,
    /// The headers that carry a credential, which an agent may not send.
    pub(super) headers: Vec<String>,
    /// Parameters that carry a credential, likewise.
    pub(super) parameters: Vec<String>,
    pub(super) signed_spelling: SignedSpelling,
}

#[derive(Debug, Clone)]
pub enum Scheme {
    /// A client certificate is the only credential.
    None,
    /// `header` is one of these. So is `bearer`, with the name `authorization` and the prefix `Bearer `.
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

/// A signature covers one spelling only, so these parts of a request are sent in it.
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

/// `client_secret` and `refresh_token` are names of secrets. Without the latter, the grant is `client_credentials`.
#[derive(Debug, Clone)]
pub struct OAuth2 {
    pub client_id: String,
    pub client_secret: Option<String>,
    pub refresh_token: Option<String>,
    pub scopes: Vec<String>,
    pub secret_in_body: bool,
    /// Further fields of the token request, such as `audience`.
    pub parameters: Vec<(String, String)>,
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

impl AwsSigV4 {
    pub fn is_s3(&self) -> bool {
        S3_SIGNING_NAMES.contains(&self.service.as_str())
    }
}

#[derive(Debug, Clone)]
pub struct GithubApp {
    pub app_id: String,
    pub private_key: String,
}

#[derive(Clone, Copy)]
struct Reader {
    keys: &'static [&'static str],
    /// It also gets the preset's `base_url`.
    read: fn(&mut TableReader, &str) -> Result<Auth, String>,
}

const OAUTH2_KEYS: &[&str] = &[
    "grant",
    "token_url",
    "client_id",
    "client_secret",
    "refresh_token",
    "scopes",
    "client_auth",
    "audience",
    "resource",
    "token_params",
];
/// Fields of a token request that other keys set, or that would put a credential in the config.
const NOT_TOKEN_PARAMS: [&str; 10] = [
    "grant_type",
    "scope",
    "audience",
    "resource",
    "client_id",
    "client_secret",
    "refresh_token",
    "password",
    "assertion",
    "client_assertion",
];
/// S3 signs under each of these, always in its own way.
const S3_SIGNING_NAMES: [&str; 4] = ["s3", "s3-object-lambda", "s3-outposts", "s3express"];
const AWS_KEYS: &[&str] = &["region", "service", "access_key_id", "secret_access_key", "session_token"];

const SCHEMES: &[(&str, Reader)] = &[
    ("bearer", Reader { keys: &["secret"], read: bearer }),
    ("header", Reader { keys: &["name", "prefix", "secret"], read: header }),
    ("headers", Reader { keys: &["secrets", "prefixes"], read: several_headers }),
    ("basic", Reader { keys: &["username", "secret"], read: basic }),
    ("query", Reader { keys: &["name", "secret"], read: query }),
    ("path", Reader { keys: &["prefix", "secret"], read: path }),
    ("oauth2", Reader { keys: OAUTH2_KEYS, read: oauth2 }),
    ("aws_sigv4", Reader { keys: AWS_KEYS, read: aws_sigv4 }),
    ("github_app", Reader { keys: &["app_id", "installation_id", "private_key", "api_url"], read: github_app }),
];

impl Auth {
    pub(crate) fn read(mut table: TableReader, base_url: &str) -> Result<Self, String> {
        // First against the keys of every scheme, so that a misspelt `type` is named as that.
        let mut any_key: Vec<&str> = SCHEMES.iter().flat_map(|(_, reader)| reader.keys).copied().collect();
        any_key.push("type");
        table.only(&any_key)?;
        let reader = table.required_word("type", SCHEMES)?;
        table.only(reader.keys)?;
        (reader.read)(&mut table, base_url)
    }

    /// For a scheme that only sets `Authorization`.
    pub(crate) fn new(scheme: Scheme, secrets: Vec<String>) -> Self {
        Self {
            scheme,
            secrets,
            issuer: None,
            headers: vec!["authorization".to_owned()],
            parameters: Vec::new(),
            signed_spelling: SignedSpelling::Nothing,
        }
    }
}

fn bearer(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let (name, prefix) = ("authorization".to_owned(), "Bearer ".to_owned());
    Ok(in_headers(vec![SecretHeader { name, prefix, secret: table.secret("secret")? }]))
}

fn header(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let name = name_for_a_key(&table.required::<String>("name")?);
    let name = name.ok_or_else(|| table.problem("name", "must be the name of a header that can carry a key"))?;
    let prefix = header_prefix(table, "prefix")?;
    Ok(in_headers(vec![SecretHeader { name, prefix, secret: table.secret("secret")? }]))
}

/// `secrets` and `prefixes` are tables, each by a header's name.
fn several_headers(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let secrets = table.table("secrets")?.filter(|secrets| !secrets.names().is_empty());
    let mut secrets =
        secrets.ok_or_else(|| table.problem("secrets", "must be like { X-Api-Key = \"a secret's name\" }"))?;
    let mut prefixes = table.table("prefixes")?.unwrap_or_else(|| TableReader::new(toml::Table::new(), ""));
    let mut all: Vec<SecretHeader> = Vec::new();
    for key in secrets.names() {
        let name = name_for_a_key(&key).filter(|name| all.iter().all(|earlier| earlier.name != *name));
        let name =
            name.ok_or_else(|| table.problem("secrets", "may name only headers that can carry a key, each once"))?;
        all.push(SecretHeader { name, prefix: header_prefix(&mut prefixes, &key)?, secret: secrets.secret(&key)? });
    }
    if !prefixes.names().is_empty() {
        return Err(table.problem("prefixes", "may name only headers of `secrets`, spelled as they are there"));
    }
    Ok(in_headers(all))
}

fn name_for_a_key(spelled: &str) -> Option<String> {
    headers::name(spelled).filter(|name| !headers::steers_request(name))
}

fn header_prefix(table: &mut TableReader, key: &str) -> Result<String, String> {
    let prefix: String = table.or_default(key)?;
    if headers::is_value(&prefix) { Ok(prefix) } else { Err(table.problem(key, "must not hold control characters")) }
}

fn in_headers(all: Vec<SecretHeader>) -> Auth {
    let (headers, secrets) = all.iter().map(|header| (header.name.clone(), header.secret.clone())).unzip();
    Auth { headers, ..Auth::new(Scheme::Headers(all), secrets) }
}

fn basic(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let username: String = table.required("username")?;
    if username.contains(':') {
        return Err(table.problem("username", "must not hold a colon"));
    }
    let secret = table.secret("secret")?;
    Ok(Auth::new(Scheme::Basic { username, secret: secret.clone() }, vec![secret]))
}

fn query(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let name = table.filled("name")?;
    let secret = table.secret("secret")?;
    Ok(Auth {
        parameters: vec![name.clone()],
        ..Auth::new(Scheme::Query { name, secret: secret.clone() }, vec![secret])
    })
}

fn path(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let prefix = table.optional("prefix")?.unwrap_or_else(|| "/".to_owned());
    if !is_plain_path(&format!("{prefix}key")) {
        return Err(table.problem("prefix", "must be the plain start of a path, such as \"/bot\""));
    }
    let secret = table.secret("secret")?;
    Ok(Auth::new(Scheme::Path { prefix, secret: secret.clone() }, vec![secret]))
}

/// Whether it can be sent as it is, with nothing to encode, decode or resolve.
pub fn is_plain_path(path: &str) -> bool {
    !path.contains(['?', '%']) && Path::parse(path).is_ok_and(|parsed| parsed.sent == path)
}

fn issuer(table: &TableReader, key: &str, url: String) -> Result<Issuer, String> {
    let without_query = url.split('?').next().unwrap_or_default();
    Ok(Issuer { origin: Origin::of(without_query).map_err(|problem| table.problem(key, problem))?, url })
}

fn oauth2(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let refreshes = table.required_word("grant", &[("refresh_token", true), ("client_credentials", false)])?;
    if !refreshes && table.has("refresh_token") {
        return Err(table.problem("refresh_token", "needs `grant = \"refresh_token\"`"));
    }
    let url = table.required("token_url")?;
    let issuer = issuer(table, "token_url", url)?;
    let client_id = table.filled("client_id")?;
    let client_secret =
        if refreshes { table.optional_secret("client_secret")? } else { Some(table.secret("client_secret")?) };
    let oauth = OAuth2 {
        client_id,
        client_secret,
        refresh_token: if refreshes { Some(table.secret("refresh_token")?) } else { None },
        scopes: table.or_default("scopes")?,
        secret_in_body: table.word("client_auth", &[("basic", false), ("body", true)])?.unwrap_or_default(),
        parameters: token_parameters(table)?,
    };
    let secrets = oauth.client_secret.iter().chain(&oauth.refresh_token).cloned().collect();
    Ok(Auth { issuer: Some(issuer), ..Auth::new(Scheme::OAuth2(oauth), secrets) })
}

fn token_parameters(table: &mut TableReader) -> Result<Vec<(String, String)>, String> {
    let mut parameters = Vec::new();
    for key in ["audience", "resource"] {
        if table.has(key) {
            parameters.push((key.to_owned(), table.filled(key)?));
        }
    }
    for (name, value) in table.or_default::<BTreeMap<String, String>>("token_params")? {
        if NOT_TOKEN_PARAMS.contains(&name.as_str()) {
            let problem = format!("cannot hold `{name}`, which is a credential or comes from another key of `auth`");
            return Err(table.problem("token_params", problem));
        }
        parameters.push((name, value));
    }
    Ok(parameters)
}

fn aws_sigv4(table: &mut TableReader, _: &str) -> Result<Auth, String> {
    let aws = AwsSigV4 {
        region: table.filled("region")?.to_ascii_lowercase(),
        service: table.filled("service")?.to_ascii_lowercase(),
        access_key_id: table.secret("access_key_id")?,
        secret_access_key: table.secret("secret_access_key")?,
        session_token: table.optional_secret("session_token")?,
    };
    let secrets = [&aws.access_key_id, &aws.secret_access_key].into_iter().chain(&aws.session_token).cloned().collect();
    Ok(Auth {
        headers: vec!["x-amz-security-token".to_owned()],
        parameters: ["X-Amz-Credential", "X-Amz-Signature", "X-Amz-Security-Token"].map(str::to_owned).into(),
        signed_spelling: if aws.is_s3() { SignedSpelling::QueryAndPath } else { SignedSpelling::Query },
        ..Auth::new(Scheme::AwsSigV4(aws), secrets)
    })
}

fn github_app(table: &mut TableReader, base_url: &str) -> Result<Auth, String> {
    let installation = table.text_or_number("installation_id")?.and_then(|id| id.parse::<u64>().ok());
    let installation = installation.ok_or_else(|| table.problem("installation_id", "must be given, as a number"))?;
    let api_url = table.optional("api_url")?.unwrap_or_else(|| usual_github_api(base_url));
    let url = format!("{}/app/installations/{installation}/access_tokens", api_url.trim_end_matches('/'));
    let issuer = issuer(table, "api_url", url)?;
    let app = GithubApp {
        app_id: table.text_or_number("app_id")?.ok_or_else(|| table.problem("app_id", "is missing"))?,
        private_key: table.secret("private_key")?,
    };
    let secrets = vec![app.private_key.clone()];
    Ok(Auth { issuer: Some(issuer), ..Auth::new(Scheme::GithubApp(app), secrets) })
}

/// GitHub Enterprise Server has its API below /api/v3.
fn usual_github_api(base_url: &str) -> String {
    let host = base_url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    if base_url[host.len()..].starts_with("/api/") { host + "/api/v3" } else { host }
}
