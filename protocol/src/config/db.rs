//! The keys of a database preset.

use super::http::is_loopback;
use super::keys::Keys;
use super::preset::Target;
use super::ssh::Login;
use crate::policy::{Allow, DbRules, Engine, Query};

pub(super) const KEYS: &[&str] = &["database", "queries", "via", "tls"];

#[derive(Debug, Clone)]
pub struct DbTarget {
    pub engine: Engine,
    pub login: Login,
    pub database: String,
    /// Always with verification.
    pub tls: bool,
}

pub(super) fn read(engine: Engine, keys: &mut Keys, warnings: &mut Vec<String>) -> Result<(Allow, Target), String> {
    let port = match engine {
        Engine::Postgres => 5432,
        Engine::Mysql => 3306,
        Engine::Redis => 6379,
    };
    let login = Login::read(keys, port, "via")?;
    let database = match engine {
        Engine::Redis => keys.text_or_number("database")?.unwrap_or_else(|| "0".to_owned()),
        _ => keys.required("database")?,
    };
    if engine == Engine::Redis && database.parse::<u16>().is_err() {
        return Err(keys.problem("database", "must be a number for Redis"));
    }
    let is_local = is_loopback(&login.host) || login.host.starts_with('/');
    let tls = keys.optional("tls")?.unwrap_or(!is_local || keys.has("ca_file"));
    if !tls && !is_local && login.through.is_none() {
        return Err(keys.problem(
            "tls",
            "can be false only on loopback or with `via`: the password would cross the network unprotected",
        ));
    }
    if login.host.starts_with('/') && login.through.is_some() {
        return Err(keys.problem("via", "cannot lead to a socket directory"));
    }
    let queries = keys.named_tables("queries", |name, keys| query(engine, name, keys))?;
    if queries.is_empty() {
        warnings
            .push("it has no queries, so it refuses every call. Add one with `mcp-warden preset add-query`".to_owned());
    }
    Ok((Allow::Db(DbRules { engine, queries }), Target::Db(DbTarget { engine, login, database, tls })))
}

fn query(engine: Engine, name: String, mut keys: Keys) -> Result<Query, String> {
    keys.only(&["description", "template", "param_types", "readonly"])?;
    let template: String = keys.required("template")?;
    let mut types: Vec<String> = keys.or_default("param_types")?;
    let needed = engine.placeholders(&template).map_err(|problem| keys.problem("template", problem))?;
    if types.is_empty() {
        types = vec!["any".to_owned(); needed];
    } else if needed != types.len() && engine == Engine::Redis && needed > 0 {
        return Err(
            keys.problem("param_types", format!("has {} entries, and the template takes {needed}", types.len()))
        );
    }
    Ok(Query {
        name,
        description: keys.or_default("description")?,
        template,
        types: types.iter().map(|name| name.trim().to_ascii_lowercase()).collect(),
        readonly: keys.or_default("readonly")?,
    })
}
