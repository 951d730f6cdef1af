//! Reading a `[[server]]`.

use policy::{Approval, Confinement, EntryId, Kind, LocalCommand, Preset, Server, Transport, WorkingDirectory};

use crate::table::{TableReader, canonical};
use crate::{mcp, preset};

const LOCAL_KEYS: &[&str] =
    &["command", "args", "env", "path", "cwd", "pass_env", "presets", "confine", "allow_read", "allow_write"];

pub(crate) fn read(mut table: toml::Table) -> Result<Server, String> {
    TableReader::new(table.clone(), "").only(&[&["name"], LOCAL_KEYS, mcp::keys::KEYS].concat())?;
    let rule_keys: toml::Table = mcp::keys::KEYS.iter().filter_map(|key| table.remove_entry(*key)).collect();
    let canonical = canonical(&table);
    let mut table = TableReader::new(table, "");
    let name: String = table.required("name")?;
    if !Server::is_name(&name) {
        return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
    }
    let url = rule_keys.get("url").map(|url| url.as_str().unwrap_or_default().to_owned());
    if let Some(key) = LOCAL_KEYS.iter().find(|key| url.is_some() && table.has(key)) {
        return Err(table.problem(key, "is for a local server, and this one has a `url`"));
    }
    let rules = read_rules(&name, rule_keys)?;
    let transport = match url {
        Some(url) => Transport::Remote { url },
        None => Transport::Local(Box::new(read_local_command(&mut table)?)),
    };
    Ok(Server { name, transport, rules, canonical })
}

fn read_local_command(table: &mut TableReader) -> Result<LocalCommand, String> {
    let local = LocalCommand {
        command: table.required("command")?,
        args: table.or_default("args")?,
        env: table.or_default("env")?,
        path: table.optional("path")?,
        pass_env: table.or_default("pass_env")?,
        presets: table.or_default("presets")?,
        directory: read_directory(table)?,
    };
    if !local.env.iter().all(|variable| Server::is_name(variable)) {
        return Err(table.problem("env", "may hold only variables' names, never their values"));
    }
    Ok(local)
}

fn read_directory(table: &mut TableReader) -> Result<WorkingDirectory, String> {
    let cwd: Option<String> = table.optional("cwd")?;
    let confine: bool = table.or_default("confine")?;
    let allow_read = read_paths(table, "allow_read")?;
    let allow_write = read_paths(table, "allow_write")?;
    if confine {
        return match cwd {
            Some(_) => Err(table.problem("cwd", "cannot go with `confine`, which has a directory of its own")),
            None => Ok(WorkingDirectory::Confined(Confinement { allow_read, allow_write })),
        };
    }
    if !allow_read.is_empty() || !allow_write.is_empty() {
        return Err("`allow_read` and `allow_write` need `confine = true`".to_owned());
    }
    match cwd {
        None => Ok(WorkingDirectory::Unset),
        Some(cwd) if cwd == Server::CLIENTS_DIRECTORY => Ok(WorkingDirectory::Clients),
        Some(cwd) if is_from_root_or_home(&cwd) => Ok(WorkingDirectory::Fixed(cwd)),
        Some(_) => Err(table.problem("cwd", "must start with / or ~/, or be \".\" for the client's directory")),
    }
}

/// With no `approval`, the rules allow all that the server could do without us.
fn read_rules(server: &str, mut keys: toml::Table) -> Result<Preset, String> {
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
