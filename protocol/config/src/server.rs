//! Reading a `[[server]]`.

use policy::{Approval, EntryId, Kind, Preset, Server};

use crate::table::{TableReader, canonical};
use crate::{mcp, preset};

const LOCAL_KEYS: &[&str] =
    &["command", "args", "env", "path", "cwd", "pass_env", "presets", "confine", "allow_read", "allow_write"];

pub(crate) fn read(mut table: toml::Table) -> Result<Server, String> {
    TableReader::new(table.clone(), "").only(&[&["name"], LOCAL_KEYS, mcp::keys::KEYS].concat())?;
    let guarding: toml::Table = mcp::keys::KEYS.iter().filter_map(|key| table.remove_entry(*key)).collect();
    let canonical = canonical(&table);
    let mut table = TableReader::new(table, "");
    let name: String = table.required("name")?;
    if !Server::is_name(&name) {
        return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
    }
    let url = guarding.get("url").map(|url| url.as_str().unwrap_or_default().to_owned());
    if let Some(key) = LOCAL_KEYS.iter().find(|key| url.is_some() && table.has(key)) {
        return Err(table.problem(key, "is for a local server, and this one has a `url`"));
    }
    let server = Server {
        guard: read_guard(&name, guarding)?,
        name,
        command: if url.is_some() { String::new() } else { table.required("command")? },
        args: table.or_default("args")?,
        env: table.or_default("env")?,
        path: table.optional("path")?,
        cwd: table.optional("cwd")?,
        pass_env: table.or_default("pass_env")?,
        presets: table.or_default("presets")?,
        confine: table.or_default("confine")?,
        allow_read: read_paths(&mut table, "allow_read")?,
        allow_write: read_paths(&mut table, "allow_write")?,
        url,
        canonical,
    };
    if !server.env.iter().all(|variable| Server::is_name(variable)) {
        return Err(table.problem("env", "may hold only variables' names, never their values"));
    }
    if !(server.confine || server.allow_read.is_empty() && server.allow_write.is_empty()) {
        return Err("`allow_read` and `allow_write` need `confine = true`".to_owned());
    }
    match server.cwd.as_deref() {
        Some(_) if server.confine => {
            Err(table.problem("cwd", "cannot go with `confine`, which has a directory of its own"))
        }
        Some(cwd) if cwd != Server::CLIENTS_DIRECTORY && !is_from_root_or_home(cwd) => {
            Err(table.problem("cwd", "must start with / or ~/, or be \".\" for the client's directory"))
        }
        _ => Ok(server),
    }
}

/// With no `approval`, the rules allow all that the server could do without us.
fn read_guard(server: &str, mut keys: toml::Table) -> Result<Preset, String> {
    if !keys.contains_key("approval") {
        keys.insert("approval".to_owned(), Approval::Auto.to_string().into());
        for key in ["allow_sampling", "allow_elicitation"] {
            keys.entry(key).or_insert(true.into());
        }
    }
    keys.insert("name".to_owned(), EntryId::server(server).to_string().into());
    keys.insert("type".to_owned(), Kind::Mcp.name().into());
    preset::read(keys)
}

fn is_from_root_or_home(path: &str) -> bool {
    path.starts_with('/') || path.starts_with("~/")
}

/// A client starts a server in any directory, so a relative path could mean anything.
fn read_paths(table: &mut TableReader, key: &str) -> Result<Vec<String>, String> {
    let paths: Vec<String> = table.or_default(key)?;
    if paths.iter().all(|path| is_from_root_or_home(path)) {
        Ok(paths)
    } else {
        Err(table.problem(key, "may hold only paths that start with / or ~/"))
    }
}
