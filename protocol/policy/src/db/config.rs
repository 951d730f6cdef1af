//! The keys of a database preset.

use super::engine::Engine;
use super::rules::{DbRules, Query};
use crate::allow_list::DestinationFacts;
use crate::login::{Login, LoginKeys};
use crate::origin::is_loopback;
use crate::table::TableReader;

pub(crate) const KEYS: &[&str] = &["database", "queries", "expose_as_tools", "via", "tls"];

#[derive(Debug, Clone)]
pub struct DbDestination {
    pub engine: Engine,
    pub login: Login,
    pub database: String,
    /// Always with verification.
    pub tls: bool,
}

impl DbDestination {
    pub(crate) fn read(engine: Engine, table: &mut TableReader) -> Result<Self, String> {
        let login_keys = LoginKeys {
            default_port: engine.default_port(),
            bastion_key: "via",
            takes_socket_directory: engine == Engine::Postgres,
        };
        let login = Login::read(table, &login_keys)?;
        let database = match engine {
            Engine::Redis => table.text_or_number("database")?.unwrap_or_else(|| "0".to_owned()),
            _ => table.required("database")?,
        };
        if engine == Engine::Redis && database.parse::<u16>().is_err() {
            return Err(table.problem("database", "must be a number for Redis"));
        }
        let is_local = is_loopback(&login.host) || login.socket_directory().is_some();
        let tls = table.optional("tls")?.unwrap_or(!is_local || table.has("ca_file"));
        if !tls && !is_local && login.bastion.is_none() {
            let problem =
                "can be false only on loopback or with `via`: the password would cross the network unprotected";
            return Err(table.problem("tls", problem));
        }
        if login.socket_directory().is_some() && login.bastion.is_some() {
            return Err(table.problem("via", "cannot lead to a socket directory"));
        }
        Ok(Self { engine, login, database, tls })
    }
}

impl DestinationFacts for DbDestination {
    fn secrets(&self) -> Vec<&str> {
        vec![&self.login.secret]
    }

    fn describe(&self) -> String {
        let protection = if self.tls { "" } else { " without TLS" };
        format!("{} {}/{}{protection}", self.engine.name(), self.login.address(), self.database)
    }

    fn login(&self) -> Option<&Login> {
        Some(&self.login)
    }
}

pub(crate) fn read_rules(
    engine: Engine,
    table: &mut TableReader,
    warnings: &mut Vec<String>,
) -> Result<DbRules, String> {
    let queries = table.named_tables("queries", |name, table| query(engine, name, table))?;
    if queries.is_empty() {
        let warning = "it has no queries, so it refuses every call. Add one with `mcp-warden preset add-query`";
        warnings.push(warning.to_owned());
    }
    Ok(DbRules { engine, queries, expose_as_tools: table.or_default("expose_as_tools")? })
}

fn query(engine: Engine, name: String, mut table: TableReader) -> Result<Query, String> {
    table.only(&["description", "template", "param_types", "readonly"])?;
    let template: String = table.required("template")?;
    let mut types: Vec<String> = table.or_default("param_types")?;
    let needed = engine.placeholders(&template).map_err(|problem| table.problem("template", problem))?;
    if types.is_empty() {
        types = vec!["any".to_owned(); needed];
    } else if needed != types.len() && engine == Engine::Redis && needed > 0 {
        return Err(
            table.problem("param_types", format!("has {} entries, and the template takes {needed}", types.len()))
        );
    }
    Ok(Query {
        name,
        description: table.or_default("description")?,
        template,
        types: types.iter().map(|name| name.trim().to_ascii_lowercase()).collect(),
        readonly: table.or_default("readonly")?,
    })
}
