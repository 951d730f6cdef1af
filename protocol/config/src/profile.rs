//! Reading a `[[profile]]`.

use detect::looks_like_a_key;
use policy::{Profile, Server};

use crate::table::{TableReader, canonical};

const KEYS: [&str; 9] = ["name", "commands", "args", "read", "write", "watch", "env", "pass_env", "allow_hosts"];

pub fn profile_from_canonical(canonical: &str) -> Result<Profile, String> {
    read(serde_json::from_str(canonical).map_err(|_| "it is not a profile's canonical form")?)
}

pub(crate) fn read(table: toml::Table) -> Result<Profile, String> {
    let canonical = canonical(&table);
    let mut table = TableReader::new(table, "");
    table.only(&KEYS)?;
    let profile = Profile {
        name: table.required("name")?,
        commands: table.or_default("commands")?,
        args: table.or_default("args")?,
        read: table.or_default("read")?,
        write: table.or_default("write")?,
        watch: table.or_default("watch")?,
        env: table.or_default("env")?,
        pass_env: table.or_default("pass_env")?,
        allow_hosts: table.or_default("allow_hosts")?,
        canonical,
    };
    if !Server::is_name(&profile.name) {
        return Err(table.problem("name", "may hold only letters, digits, `_`, `-` and `.`"));
    }
    if profile.commands.iter().any(|command| command.contains('/')) {
        return Err(table.problem("commands", "may hold only programs' names, with no directory"));
    }
    // A relative path would grant something else in each directory.
    for (key, paths) in [("read", &profile.read), ("write", &profile.write)] {
        if !paths.iter().all(|path| path == "~" || path.starts_with("~/") || path.starts_with(['/', '$'])) {
            return Err(table.problem(key, "may hold only paths that start with `/`, `~/` or `$VARIABLE`"));
        }
    }
    if !profile.env.keys().chain(&profile.pass_env).all(|variable| Server::is_name(variable)) {
        return Err("`env` and `pass_env` need variables' names, such as MY_SETTING".to_owned());
    }
    if profile.env.values().any(|value| !value.contains('/') && looks_like_a_key(value)) {
        return Err(table.problem("env", "seems to hold a key. Give the command a placeholder, by a preset's `env`"));
    }
    Ok(profile)
}
