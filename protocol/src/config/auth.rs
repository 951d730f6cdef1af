//! A preset's `auth` table: how the secret gets into an HTTP request.

use super::keys::Keys;
use crate::policy::headers;

#[derive(Debug)]
pub enum Auth {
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
}

type Reader = fn(&mut Keys) -> Result<Auth, String>;

const TYPES: &[(&str, (&[&str], Reader))] = &[
    ("bearer", (&["secret"], bearer)),
    ("header", (&["name", "prefix", "secret"], header)),
    ("basic", (&["username", "secret"], basic)),
];

impl Auth {
    pub(super) fn read(mut keys: Keys) -> Result<Self, String> {
        let any_type: Vec<&str> =
            TYPES.iter().flat_map(|(_, (known, _))| known.iter().copied()).chain(["type"]).collect();
        keys.only(&any_type)?;
        let (known, read) = keys.required_word("type", TYPES)?;
        keys.only(known)?;
        read(&mut keys)
    }

    pub fn secrets(&self) -> Vec<&str> {
        match self {
            Self::Header { secret, .. } | Self::Basic { secret, .. } => vec![secret],
        }
    }

    /// The header that carries the credential.
    pub(super) fn header(&self) -> &str {
        match self {
            Self::Header { name, .. } => name,
            Self::Basic { .. } => "authorization",
        }
    }
}

fn bearer(keys: &mut Keys) -> Result<Auth, String> {
    Ok(Auth::Header { name: "authorization".to_owned(), prefix: "Bearer ".to_owned(), secret: keys.secret("secret")? })
}

fn header(keys: &mut Keys) -> Result<Auth, String> {
    let name = headers::name(&keys.required::<String>("name")?).filter(|name| !headers::steers_request(name));
    let name = name.ok_or_else(|| keys.problem("name", "must be the name of a header that can carry a key"))?;
    let prefix: String = keys.or_default("prefix")?;
    if !headers::is_value(&prefix) {
        return Err(keys.problem("prefix", "must not hold control characters"));
    }
    Ok(Auth::Header { name, prefix, secret: keys.secret("secret")? })
}

fn basic(keys: &mut Keys) -> Result<Auth, String> {
    let username: String = keys.required("username")?;
    if username.contains(':') {
        return Err(keys.problem("username", "must not hold a colon"));
    }
    Ok(Auth::Basic { username, secret: keys.secret("secret")? })
}
