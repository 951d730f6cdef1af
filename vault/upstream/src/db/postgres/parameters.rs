//! Binding parameters. sqlx gets results as the server's text only from a statement with no parameters. So each value
//! is bound into a setting, and the statement reads it back as the type that it needs. No value is ever part of the SQL.

use anyhow::{Result, ensure};
use policy::statement::verb::verb;
use policy::{Query, ValueClass};
use protocol::json::Json;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgConnection, PgTypeInfo};
use sqlx::{AssertSqlSafe, Either, Executor, SqlSafeStr, Statement};

use super::values;
use crate::db::errors::explain;

const PREPARABLE: [&str; 8] = ["select", "insert", "update", "delete", "merge", "values", "with", "table"];
const PREPARED_TYPES: &str = "SELECT format_type(t, -1)
    FROM pg_catalog.pg_prepared_statements, unnest(parameter_types) t WHERE name = 'described'";

/// How long a setting lasts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Transaction,
    Session,
}

/// Whether `PREPARE` takes the statement.
pub(super) fn is_preparable(query: &Query) -> bool {
    PREPARABLE.contains(&verb(&query.template).as_str())
}

/// Gives the expression that reads the value back.
pub(super) async fn bind(
    server: &mut PgConnection,
    number: usize,
    value: &Json,
    type_name: &str,
    scope: Scope,
) -> Result<String> {
    let Some(text) = values::input(value, type_name).map_err(anyhow::Error::msg)? else {
        return Ok(format!("NULL::{type_name}"));
    };
    let is_local = scope == Scope::Transaction;
    let set = format!("SELECT set_config('mcp_warden.p{number}', $1, {is_local})::{type_name} IS NULL");
    sqlx::query(AssertSqlSafe(set)).bind(text).persistent(false).execute(server).await.map_err(explain)?;
    Ok(format!("current_setting('mcp_warden.p{number}')::{type_name}"))
}

/// Each parameter's type, as SQL spells it. This also proves that the template is one statement.
pub(super) async fn types_of(server: &mut PgConnection, query: &Query) -> Result<Vec<String>> {
    let types = if is_preparable(query) {
        types_of_preparable(server, query).await?
    } else {
        describe_utility(server, &query.template).await?
    };
    let declared = query.types.len();
    ensure!(types.len() == declared, "the template has {} parameters, and `param_types` has {declared}", types.len());
    Ok(types)
}

/// The statement decides each type. Only where it cannot, as in `SELECT $1`, does `param_types`.
async fn types_of_preparable(server: &mut PgConnection, query: &Query) -> Result<Vec<String>> {
    let inferred = describe(server, &query.template, "").await;
    let found = inferred.as_deref().unwrap_or_default();
    let mut hints = Vec::new();
    for (index, declared) in query.types.iter().enumerate() {
        hints.push(match (found.get(index), ValueClass::of(declared)) {
            (Some(name), _) if name != "text" => name,
            (_, ValueClass::Integer) => "bigint",
            (_, ValueClass::Float) => "double precision",
            (_, ValueClass::Boolean) => "boolean",
            _ => "text",
        });
    }
    if hints == found || (inferred.is_ok() && hints.len() != found.len()) {
        return inferred;
    }
    let hints = format!("({})", hints.join(", "));
    describe(server, &query.template, &hints).await.or(inferred)
}

/// Not sqlx's own `prepare`, which fails on kinds of type that it does not know, such as multiranges.
async fn describe(server: &mut PgConnection, template: &str, hints: &str) -> Result<Vec<String>> {
    let prepare = sqlx::query(AssertSqlSafe(format!("PREPARE described {hints} AS {template}")));
    prepare.persistent(false).execute(&mut *server).await.map_err(explain)?;
    let names = sqlx::query_scalar(PREPARED_TYPES).persistent(false).fetch_all(&mut *server).await.map_err(explain)?;
    sqlx::raw_sql("DEALLOCATE described").execute(server).await.map_err(explain)?;
    Ok(names)
}

async fn describe_utility(server: &mut PgConnection, template: &str) -> Result<Vec<String>> {
    let statement = server.prepare(AssertSqlSafe(template.to_owned()).into_sql_str()).await.map_err(explain)?;
    let types = statement.parameters().and_then(Either::left).unwrap_or_default();
    let oids: Vec<Oid> = types.iter().filter_map(PgTypeInfo::oid).collect();
    let names = sqlx::query_scalar("SELECT format_type(t, -1) FROM unnest($1) t").bind(oids).persistent(false);
    names.fetch_all(server).await.map_err(explain)
}
