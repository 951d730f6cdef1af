//! A client's entry for a remote server, and the `[[server]]` that can stand for it.

use admin::edit::ConfigEdit;
use clients::entry::Entry;
use clients::references::has_reference;
use clients::remote::{self, Transport};
use config::Config;
use policy::{EntryId, Origin, Server};
use secrecy::SecretString;
use serde_json::Value;
use toml_edit::{InlineTable, Table, value};

/// The word before a key stays in the config, so that the key is redacted where it turns up alone.
const SCHEMES: [&str; 5] = ["bearer", "basic", "token", "apikey", "api-key"];
/// These headers always go to the store, however harmless their values look.
const ALWAYS_KEYS: [&str; 2] = ["authorization", "cookie"];

const OLD_TRANSPORT: &str = "`run` reaches a remote server over Streamable HTTP only, and not over the old SSE \
    transport or a WebSocket: point the entry at the server's Streamable HTTP address, then run `mcp-warden import`";
const UNSTATED_TRANSPORT: &str = "this client may take a remote entry with no `type` for the old SSE transport: if the \
    server has Streamable HTTP, set `type` to http (for Cline, streamableHttp), then run `mcp-warden import`";
const OWN_OAUTH: &str = "the client signs in to this remote server with OAuth settings of its own: if the key is \
    enough, delete them and run `mcp-warden import`. Otherwise use `mcp-warden server add NAME --url URL --oauth`";
const FILLED_IN: &str = "the client fills in part of this remote server's URL or headers: write them out in full, \
    then run `mcp-warden import`";
const PLAIN_HTTP: &str = "a key goes to a remote server over plain http only on loopback: change the URL to https, \
    then run `mcp-warden import`";
const CANNOT_BE_SENT: &str = "this remote server's URL is not a plain one, or it has a header that `run` cannot send, \
    such as Host, a repeated one or one that is not text: mend that, then run `mcp-warden import`";

pub struct RemoteServer<'a> {
    url: &'a str,
    keys: Vec<KeyHeader<'a>>,
    other_headers: Vec<(&'a str, &'a str)>,
}

struct KeyHeader<'a> {
    name: &'a str,
    prefix: &'a str,
    key: &'a str,
}

impl<'a> RemoteServer<'a> {
    /// `with_keys` names the headers in which a key was found. The error is advice.
    pub fn read(entry: &Entry<'a>, with_keys: &[String]) -> Result<Self, &'static str> {
        let launch = entry.launch();
        let url = remote::url_key(launch).and_then(|key| launch[key].as_str()).ok_or(CANNOT_BE_SENT)?;
        let mut server = Self { url, keys: Vec::new(), other_headers: Vec::new() };
        let mut is_filled_in = remote::makes_headers(launch) || has_reference(entry.client, url);
        for (name, text) in launch[remote::headers_key(launch)].as_object().into_iter().flatten() {
            let text = text.as_str().filter(|text| !text.trim().contains(char::is_control)).ok_or(CANNOT_BE_SENT)?;
            is_filled_in |= has_reference(entry.client, text);
            if with_keys.contains(name) || ALWAYS_KEYS.contains(&name.to_ascii_lowercase().as_str()) {
                server.keys.push(KeyHeader::new(name, text.trim()));
            } else {
                server.other_headers.push((name, text.trim()));
            }
        }
        let address = url.split('?').next().unwrap_or_default();
        match remote::transport(entry.client, launch, address) {
            Transport::Other => Err(OLD_TRANSPORT),
            Transport::PerhapsSse => Err(UNSTATED_TRANSPORT),
            _ if remote::has_oauth(launch) => Err(OWN_OAUTH),
            _ if is_filled_in => Err(FILLED_IN),
            _ if address.starts_with("http://") && Origin::of(address).is_err() => Err(PLAIN_HTTP),
            _ if server.keys.iter().any(|header| header.key.is_empty()) => Err(CANNOT_BE_SENT),
            _ if server.parsed("any").is_none() => Err(CANNOT_BE_SENT),
            Transport::StreamableHttp => Ok(server),
        }
    }

    /// The URL without its path and query, which may hold a key that `scan` does not recognise.
    pub fn origin(&self) -> String {
        self.url.split(['/', '?']).take(3).collect::<Vec<_>>().join("/")
    }

    /// The keys to store, each with its name in the store.
    pub fn secrets(&self, server: &str) -> Vec<(String, SecretString)> {
        self.keys.iter().map(|header| (self.secret_name(server, header), header.key.into())).collect()
    }

    pub fn table(&self, server: &str) -> Table {
        let mut table = Table::from_iter([("name", server), ("url", self.url)]);
        table["auth"] = value(self.auth(server));
        if !self.other_headers.is_empty() {
            table["headers"] = value(InlineTable::from_iter(self.other_headers.iter().copied()));
        }
        servers::guard_allowing_all(table)
    }

    /// Whether `other` has the same URL, auth and headers. The owner may have changed its rules since the import.
    pub fn is_same_as(&self, other: &Server) -> bool {
        let requests_of = |server: &Server| {
            let guard: Value = serde_json::from_str(&server.rules.canonical).ok()?;
            Some(["url", "auth", "headers"].map(|key| guard[key].clone()))
        };
        self.parsed(&other.name).is_some_and(|this| requests_of(&this) == requests_of(other))
    }

    /// This server as the config's parser reads it. `None` if the parser would disable it.
    fn parsed(&self, server: &str) -> Option<Server> {
        Config::parse(&ConfigEdit::render(&EntryId::server(server), self.table(server))).ok()?.servers.pop()
    }

    fn auth(&self, server: &str) -> InlineTable {
        if let [only] = self.keys.as_slice() {
            let secret = self.secret_name(server, only);
            if self.is_bearer() {
                return InlineTable::from_iter([("type", "bearer"), ("secret", &secret)]);
            }
            let keys = [("type", "header"), ("name", only.name), ("prefix", only.prefix), ("secret", &secret)];
            return keys.into_iter().filter(|(_, text)| !text.is_empty()).collect();
        }
        let secrets = self.keys.iter().map(|header| (header.name, self.secret_name(server, header)));
        let prefixes = self.keys.iter().map(|header| (header.name, header.prefix));
        let prefixes: InlineTable = prefixes.filter(|(_, prefix)| !prefix.is_empty()).collect();
        let mut auth = InlineTable::from_iter([("type", "headers")]);
        auth.insert("secrets", InlineTable::from_iter(secrets).into());
        if !prefixes.is_empty() {
            auth.insert("prefixes", prefixes.into());
        }
        auth
    }

    fn is_bearer(&self) -> bool {
        let [only] = self.keys.as_slice() else { return false };
        only.name.eq_ignore_ascii_case("authorization") && only.prefix == "Bearer "
    }

    /// A bearer token has the name that `server add --bearer` gives it.
    fn secret_name(&self, server: &str, header: &KeyHeader<'_>) -> String {
        Server::secret_name(server, if self.is_bearer() { "token" } else { header.name })
    }
}

impl<'a> KeyHeader<'a> {
    fn new(name: &'a str, text: &'a str) -> Self {
        let key = match text.split_once(' ') {
            Some((word, rest)) if SCHEMES.contains(&word.to_ascii_lowercase().as_str()) => rest.trim_start(),
            _ => text,
        };
        Self { name, prefix: &text[..text.len() - key.len()], key }
    }
}
