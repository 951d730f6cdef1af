//! PostgreSQL. sqlx gets results as the server's text only from a statement with no parameters. So each value
//! is bound into a setting, and the statement reads it back as the type that it needs. No value is ever part of the SQL.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use protocol::policy::{BoundQuery, Query};
use protocol::shape::Json;
use protocol::sql::postgres::{self, Type};
use protocol::sql::{self, Class};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode, PgTypeInfo};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection as _, Either, Executor, Row, SqlSafeStr, Statement};

use super::{Cell, Job, Rows, explain, tunnel};
use crate::upstream::TimeLimit;

/// What `PREPARE` takes.
const PREPARABLE: [&str; 8] = ["select", "insert", "update", "delete", "merge", "values", "with", "table"];
/// The server's own time-out should come first.
const GRACE: Duration = Duration::from_secs(1);
/// Each array type, with its elements' type and separator. Those of tables' rows are too many, and stay text.
const ARRAY_TYPES: &str = "SELECT t.oid, coalesce(nullif(e.typbasetype, 0), e.oid), e.typdelim::text
    FROM pg_catalog.pg_type t JOIN pg_catalog.pg_type e ON e.oid = t.typelem LEFT JOIN pg_catalog.pg_class c ON c.oid = e.typrelid
    WHERE t.typcategory = 'A' AND coalesce(c.relkind, 'c') = 'c'";
const PREPARED_TYPES: &str = "SELECT format_type(t, -1) FROM pg_catalog.pg_prepared_statements, unnest(parameter_types) t WHERE name = 'described'";

pub(super) struct Connection {
    server: PgConnection,
    /// Each query's parameter types, by name as SQL spells them.
    parameters: HashMap<String, Vec<String>>,
    elements: HashMap<u32, (u32, char)>,
}

impl Connection {
    pub async fn open(job: &Job<'_>) -> Result<Self> {
        let login = &job.target.login;
        let mut options = PgConnectOptions::new_without_pgpass()
            .host(&login.host)
            .port(login.port)
            .username(&login.user)
            .password(job.permit.secret(&login.secret).await?.expose())
            .database(&job.target.database)
            .ssl_mode(if job.target.tls { PgSslMode::VerifyFull } else { PgSslMode::Disable })
            .ssl_root_cert_from_pem(job.extra_authorities())
            .application_name("mcp-warden")
            // `DISCARD ALL` would pull cached statements from under sqlx.
            .statement_cache_capacity(0)
            .disable_statement_logging();
        let doorway = tunnel::open(job, &format!(".s.PGSQL.{}", login.port)).await?;
        if let Some(doorway) = &doorway {
            options = options.socket(&doorway.directory);
        }
        let mut server = options.connect().await.map_err(super::explain_login)?;
        let arrays: Vec<(Oid, Oid, String)> =
            sqlx::query_as(ARRAY_TYPES).persistent(false).fetch_all(&mut server).await.map_err(explain)?;
        let elements = arrays
            .iter()
            .map(|(oid, element, separator)| (oid.0, (element.0, separator.chars().next().unwrap_or(','))))
            .collect();
        Ok(Self { server, parameters: HashMap::new(), elements })
    }

    pub async fn probe(&mut self) -> Result<()> {
        Ok(self.server.ping().await?)
    }

    /// Returns whether the connection is as good as new.
    pub async fn query(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<bool> {
        let left = job.time.end.saturating_duration_since(tokio::time::Instant::now());
        let patient = TimeLimit { end: job.time.end + GRACE, ..job.time };
        let finished = patient.run("and the server does not answer", self.run(bound, left, rows)).await;
        let was_cancelled = |error: &anyhow::Error| {
            error.to_string().ends_with("57014)") && tokio::time::Instant::now() >= job.time.end
        };
        match finished {
            Err(error) if was_cancelled(&error) => {
                anyhow::bail!("{}, and the server cancelled the query", job.time.passed())
            }
            finished => Ok(finished? && patient.run("", self.execute("DISCARD ALL".to_owned())).await.is_ok()),
        }
    }

    async fn run(
        &mut self,
        BoundQuery { query, values }: &BoundQuery,
        left: Duration,
        rows: &mut Rows<'_>,
    ) -> Result<bool> {
        let is_preparable = PREPARABLE.contains(&sql::verb(&query.template).as_str());
        // VACUUM, and a procedure that commits, cannot run in a transaction.
        let in_transaction = is_preparable || query.readonly;
        let types = self.parameter_types(query, is_preparable).await?;
        let (begin, scope) = if in_transaction {
            (if query.readonly { "BEGIN READ ONLY;" } else { "BEGIN;" }, "LOCAL")
        } else {
            ("", "")
        };
        self.execute(format!(
            "{begin} SET {scope} statement_timeout = {}; SET {scope} bytea_output = hex",
            left.as_millis() + 2
        ))
        .await?;

        let mut arguments = Vec::new();
        for (number, (value, name)) in (1..).zip(values.iter().zip(&types)) {
            let argument = self.bind(number, value, name, in_transaction).await;
            arguments.push(argument.with_context(|| format!("parameter {number} is not a valid {name}"))?);
        }
        // `parameter_types` has shown that the template is one statement.
        let statement = if is_preparable && !arguments.is_empty() {
            self.execute(format!("PREPARE call ({}) AS {}", types.join(", "), query.template)).await?;
            format!("EXECUTE call ({})", arguments.join(", "))
        } else {
            postgres::with_expressions(&query.template, &arguments)
        };
        let (mut results, mut names) = (sqlx::raw_sql(AssertSqlSafe(statement)).fetch_many(&mut self.server), None);
        while let Some(result) = results.try_next().await.map_err(explain)? {
            match result {
                Either::Left(done) => {
                    rows.affected = Some(done.rows_affected()).filter(|count| *count > 0 || names.is_none())
                }
                Either::Right(row) => {
                    let names =
                        names.get_or_insert_with(|| sql::distinct_names(row.columns().iter().map(Column::name)));
                    if !rows.is_full() {
                        push_row(rows, &row, names, &self.elements)?;
                    }
                    if rows.is_full() && rows.should_stop(query) {
                        return Ok(false);
                    }
                }
            }
        }
        drop(results);
        if query.readonly {
            self.roll_back(rows).await?;
        } else if in_transaction {
            self.execute("COMMIT".to_owned()).await?;
        }
        Ok(true)
    }

    /// A read-only transaction still lets some writes through, such as those to large objects. None is kept.
    async fn roll_back(&mut self, rows: &mut Rows<'_>) -> Result<()> {
        let ending = sqlx::raw_sql("SELECT 1 WHERE pg_catalog.txid_current_if_assigned() IS NOT NULL; ROLLBACK");
        if !ending.fetch_all(&mut self.server).await.map_err(explain)?.is_empty() {
            rows.notices.push("The query is `readonly`, so what it changed was rolled back.".to_owned());
        }
        Ok(())
    }

    /// Gives the expression that reads the value back.
    async fn bind(&mut self, number: usize, value: &Json, type_name: &str, is_local: bool) -> Result<String> {
        let Some(text) = postgres::input(value, type_name).map_err(anyhow::Error::msg)? else {
            return Ok(format!("NULL::{type_name}"));
        };
        let set = format!("SELECT set_config('mcp_warden.p{number}', $1, {is_local})::{type_name} IS NULL");
        sqlx::query(AssertSqlSafe(set))
            .bind(text)
            .persistent(false)
            .execute(&mut self.server)
            .await
            .map_err(explain)?;
        Ok(format!("current_setting('mcp_warden.p{number}')::{type_name}"))
    }

    /// The statement decides each type. Only where it cannot, as in `SELECT $1`, does `param_types`.
    async fn parameter_types(&mut self, query: &Query, is_preparable: bool) -> Result<Vec<String>> {
        if let Some(known) = self.parameters.get(&query.name) {
            return Ok(known.clone());
        }
        let mut types = if is_preparable {
            self.describe(&query.template, "").await
        } else {
            self.describe_utility(&query.template).await
        };
        let found = types.as_deref().unwrap_or_default();
        let hint = |(index, declared): (usize, &String)| match (found.get(index), Class::of(declared)) {
            (Some(name), _) if name != "text" => name.clone(),
            (_, Class::Integer) => "bigint".to_owned(),
            (_, Class::Float) => "double precision".to_owned(),
            (_, Class::Boolean) => "boolean".to_owned(),
            _ => "text".to_owned(),
        };
        let hints: Vec<String> = query.types.iter().enumerate().map(hint).collect();
        if is_preparable && hints != found && (types.is_err() || hints.len() == found.len()) {
            types = self.describe(&query.template, &format!("({})", hints.join(", "))).await.or(types);
        }
        let types = types?;
        ensure!(
            types.len() == query.types.len(),
            "the template has {} parameters, and `param_types` has {}",
            types.len(),
            query.types.len()
        );
        self.parameters.insert(query.name.clone(), types.clone());
        Ok(types)
    }

    /// Not sqlx's own `prepare`, which fails on kinds of type that it does not know, such as multiranges.
    async fn describe(&mut self, template: &str, hints: &str) -> Result<Vec<String>> {
        let prepare = sqlx::query(AssertSqlSafe(format!("PREPARE described {hints} AS {template}")));
        prepare.persistent(false).execute(&mut self.server).await.map_err(explain)?;
        let names =
            sqlx::query_scalar(PREPARED_TYPES).persistent(false).fetch_all(&mut self.server).await.map_err(explain)?;
        self.execute("DEALLOCATE described".to_owned()).await.map(|()| names)
    }

    async fn describe_utility(&mut self, template: &str) -> Result<Vec<String>> {
        let statement =
            self.server.prepare(AssertSqlSafe(template.to_owned()).into_sql_str()).await.map_err(explain)?;
        let oids: Vec<Oid> = statement
            .parameters()
            .and_then(Either::left)
            .unwrap_or_default()
            .iter()
            .filter_map(PgTypeInfo::oid)
            .collect();
        let names = sqlx::query_scalar("SELECT format_type(t, -1) FROM unnest($1) t").bind(oids).persistent(false);
        names.fetch_all(&mut self.server).await.map_err(explain)
    }

    async fn execute(&mut self, statement: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut self.server).await.map(drop).map_err(explain)
    }
}

fn push_row(rows: &mut Rows<'_>, row: &PgRow, keys: &[String], elements: &HashMap<u32, (u32, char)>) -> Result<()> {
    let mut cells = Vec::new();
    for column in row.columns() {
        let text: Option<&str> = row.try_get_unchecked(column.ordinal())?;
        cells.push(Cell { column: column.name(), bytes: text.map(str::as_bytes) });
    }
    rows.push_row(keys, &cells, |index, bytes| {
        let oid = row.column(index).type_info().oid().map_or(0, |oid| oid.0);
        postgres::output(&String::from_utf8_lossy(bytes), Type { oid, element: elements.get(&oid).copied() })
    });
    Ok(())
}
