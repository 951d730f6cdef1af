//! The keys of an `auth` table. `SCHEMES` has a row for each `auth.type`.

use std::collections::BTreeMap;

use policy::{AwsSigV4, GithubApp, Issuer, OAuth2, OAuth2Grant, Origin, Scheme, SecretHeader, headers, is_plain_path};

use crate::table::TableReader;

#[derive(Clone, Copy)]
struct Reader {
    keys: &'static [&'static str],
    /// The second argument is the preset's `base_url`.
    read: fn(&mut TableReader, &str) -> Result<Scheme, String>,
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

pub(crate) fn read(mut table: TableReader, base_url: &str) -> Result<Scheme, String> {
    // First against the keys of every scheme, so that a misspelt `type` is named as that.
    let mut any_key: Vec<&str> = SCHEMES.iter().flat_map(|(_, reader)| reader.keys).copied().collect();
    any_key.push("type");
    table.only(&any_key)?;
    let reader = table.required_word("type", SCHEMES)?;
    table.only(reader.keys)?;
    (reader.read)(&mut table, base_url)
}

fn bearer(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let name = "authorization".to_owned();
    let prefix = "Bearer ".to_owned();
    Ok(Scheme::Headers(vec![SecretHeader { name, prefix, secret: table.secret("secret")? }]))
}

fn header(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let name = name_for_a_key(&table.required::<String>("name")?);
    let name = name.ok_or_else(|| table.problem("name", "must be the name of a header that can carry a key"))?;
    let prefix = header_prefix(table, "prefix")?;
    Ok(Scheme::Headers(vec![SecretHeader { name, prefix, secret: table.secret("secret")? }]))
}

/// `secrets` and `prefixes` are tables, each by a header's name.
fn several_headers(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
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
    Ok(Scheme::Headers(all))
}

fn name_for_a_key(spelled: &str) -> Option<String> {
    headers::name(spelled).filter(|name| !headers::changes_routing(name))
}

fn header_prefix(table: &mut TableReader, key: &str) -> Result<String, String> {
    let prefix: String = table.or_default(key)?;
    if headers::is_value(&prefix) { Ok(prefix) } else { Err(table.problem(key, "must not hold control characters")) }
}

fn basic(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let username: String = table.required("username")?;
    if username.contains(':') {
        return Err(table.problem("username", "must not hold a colon"));
    }
    let secret = table.secret("secret")?;
    Ok(Scheme::Basic { username, secret })
}

fn query(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let name = table.non_empty("name")?;
    let secret = table.secret("secret")?;
    Ok(Scheme::Query { name, secret })
}

fn path(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let prefix = table.optional("prefix")?.unwrap_or_else(|| "/".to_owned());
    if !is_plain_path(&format!("{prefix}key")) {
        return Err(table.problem("prefix", "must be the plain start of a path, such as \"/bot\""));
    }
    let secret = table.secret("secret")?;
    Ok(Scheme::Path { prefix, secret })
}

fn issuer(table: &TableReader, key: &str, url: String) -> Result<Issuer, String> {
    let without_query = url.split('?').next().unwrap_or_default();
    Ok(Issuer { origin: Origin::of(without_query).map_err(|problem| table.problem(key, problem))?, url })
}

fn oauth2(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let refreshes = table.required_word("grant", &[("refresh_token", true), ("client_credentials", false)])?;
    if !refreshes && table.has("refresh_token") {
        return Err(table.problem("refresh_token", "needs `grant = \"refresh_token\"`"));
    }
    let url = table.required("token_url")?;
    let issuer = issuer(table, "token_url", url)?;
    let client_id = table.non_empty("client_id")?;
    let grant = if refreshes {
        OAuth2Grant::RefreshToken {
            client_secret: table.optional_secret("client_secret")?,
            refresh_token: table.secret("refresh_token")?,
        }
    } else {
        OAuth2Grant::ClientCredentials { client_secret: table.secret("client_secret")? }
    };
    let oauth = OAuth2 {
        issuer,
        client_id,
        grant,
        scopes: table.or_default("scopes")?,
        secret_in_body: table.word("client_auth", &[("basic", false), ("body", true)])?.unwrap_or_default(),
        parameters: token_parameters(table)?,
    };
    Ok(Scheme::OAuth2(oauth))
}

fn token_parameters(table: &mut TableReader) -> Result<Vec<(String, String)>, String> {
    let mut parameters = Vec::new();
    for key in ["audience", "resource"] {
        if table.has(key) {
            parameters.push((key.to_owned(), table.non_empty(key)?));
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

fn aws_sigv4(table: &mut TableReader, _: &str) -> Result<Scheme, String> {
    let aws = AwsSigV4 {
        region: table.non_empty("region")?.to_ascii_lowercase(),
        service: table.non_empty("service")?.to_ascii_lowercase(),
        access_key_id: table.secret("access_key_id")?,
        secret_access_key: table.secret("secret_access_key")?,
        session_token: table.optional_secret("session_token")?,
    };
    Ok(Scheme::AwsSigV4(aws))
}

fn github_app(table: &mut TableReader, base_url: &str) -> Result<Scheme, String> {
    let installation = table.text_or_number("installation_id")?.and_then(|id| id.parse::<u64>().ok());
    let installation = installation.ok_or_else(|| table.problem("installation_id", "must be given, as a number"))?;
    let api_url = table.optional("api_url")?.unwrap_or_else(|| usual_github_api(base_url));
    let url = format!("{}/app/installations/{installation}/access_tokens", api_url.trim_end_matches('/'));
    let issuer = issuer(table, "api_url", url)?;
    let app = GithubApp {
        issuer,
        app_id: table.text_or_number("app_id")?.ok_or_else(|| table.problem("app_id", "is missing"))?,
        private_key: table.secret("private_key")?,
    };
    Ok(Scheme::GithubApp(app))
}

/// GitHub Enterprise Server has its API below /api/v3.
fn usual_github_api(base_url: &str) -> String {
    let host = base_url.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
    if base_url[host.len()..].starts_with("/api/") { host + "/api/v3" } else { host }
}
