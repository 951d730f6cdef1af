//! A file that was read, and the servers in it.

use std::path::{Path, PathBuf};

use admin::edit::TextFile;
use anyhow::Result;
use serde_json::Value;

use super::entry::Entry;
use crate::document::{self, Format};
use crate::known::{CLIENTS, Client, has_servers_at_the_top};

const AT_THE_TOP: &[&[&str]] = &[&[]];

pub struct Source {
    pub path: PathBuf,
    /// The name of the file's client, as reports show it.
    pub label: String,
    /// `None` for a `.env` file.
    pub client: Option<&'static Client>,
    /// `None` for one of the user's own files.
    pub project: Option<PathBuf>,
    pub format: Format,
    pub file: TextFile,
    pub tree: Value,
}

impl Source {
    pub fn read(path: &Path, client: Option<&'static Client>, label: &str, format: Format) -> Result<Self> {
        let file = TextFile::read(path)?;
        let tree = document::parse(file.text(), format)?;
        Ok(Self { path: path.to_owned(), label: label.to_owned(), client, project: None, format, file, tree })
    }

    pub fn servers(&self) -> Vec<Entry<'_>> {
        let Some(client) = self.client else { return Vec::new() };
        let (client, lists) = match CLIENTS.iter().find(|client| client.is_copilot()) {
            Some(copilot) if has_servers_at_the_top(&self.path, &self.tree) => (copilot, AT_THE_TOP),
            _ => (client, client.keys),
        };
        let mut servers: Vec<Entry<'_>> = Vec::new();
        for keys in lists {
            let mut candidates = Vec::new();
            collect_below(Entry { client, path: Vec::new(), value: &self.tree }, keys, &mut candidates);
            // OpenCode's `mcp.servers` lies inside its `mcp`, and is not itself a server.
            candidates.retain(|candidate| !servers.iter().any(|known| known.path.starts_with(&candidate.path)));
            servers.extend(candidates);
        }
        servers
    }
}

/// Follows `keys` down from `parent`, and collects everything that is directly below where they end.
fn collect_below<'a>(parent: Entry<'a>, keys: &[&str], found: &mut Vec<Entry<'a>>) {
    for (name, value) in children(parent.value) {
        if keys.first().is_some_and(|key| *key != "*" && *key != name) {
            continue;
        }
        let mut path = parent.path.clone();
        path.push(name);
        let child = Entry { client: parent.client, path, value };
        match keys.split_first() {
            Some((_, deeper_keys)) => collect_below(child, deeper_keys, found),
            None => found.push(child),
        }
    }
}

/// An object's members by their names, or a list's items as `[0]`, `[1]` and so on.
pub fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(members) => members.iter().map(|(name, child)| (name.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (format!("[{index}]"), child)).collect(),
        _ => Vec::new(),
    }
}
