//! A connection to PostgreSQL.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::TryStreamExt;
use policy::statement::postgres::with_expressions;
use policy::{BoundQuery, Query};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection as _, Either, Row};
use tokio::time::Instant;

use super::parameters::{self, Scope};
use super::values::{self, Element, Type};
use crate::db::errors::{ServerError, explain, explain_login};
use crate::db::job::{Afterwards, Job};
use crate::db::rows::{Cell, Rows};
use crate::db::tunnel;
use crate::db::value::distinct_names;
use crate::time_limit::TimeLimit;

const QUERY_CANCELLED: &str = "57014";
/// The server's own time-out should come first.
const GRACE: Duration = Duration::from_secs(1);
/// Each array type, with its elements' type and separator. Those of tables' rows are too many, and stay text.
const ARRAY_TYPES: &str = "SELECT t.oid, coalesce(nullif(e.typbasetype, 0), e.oid), e.typdelim::text
    FROM pg_catalog.pg_type t JOIN pg_catalog.pg_type e ON e.oid = t.typelem LEFT JOIN pg_catalog.pg_class c ON c.oid = e.typrelid
    WHERE t.typcategory = 'A' AND coalesce(c.relkind, 'c') = 'c'";

pub(in crate::db) struct Connection {
    server: PgConnection,
    /// Each query's parameter types, by name as SQL spells them.
    parameters: HashMap<String, Vec<String>>,
    elements: HashMap<u32, Element>,
}

impl Connection {
    pub async fn open(job: &Job<'_>) -> Result<Self> {
        let login = &job.destination.login;
        let mut options = PgConnectOptions::new_without_pgpass()
            .host(&login.host)
            .port(login.port)
            .username(&login.user)
            .password(job.password()?)
            .database(&job.destination.database)
            .ssl_mode(if job.destination.tls { PgSslMode::VerifyFull } else { PgSslMode::Disable })
            .ssl_root_cert_from_pem(job.extra_authorities())
            .application_name("mcp-warden")
            // `DISCARD ALL` would pull cached statements from under sqlx.
            .statement_cache_capacity(0)
            .disable_statement_logging();
        let tunnel_socket = tunnel::open(job, &format!(".s.PGSQL.{}", login.port)).await?;
        if let Some(tunnel_socket) = &tunnel_socket {
            options = options.socket(&tunnel_socket.directory);
        }
        let mut server = options.connect().await.map_err(explain_login)?;
        let arrays: Vec<(Oid, Oid, String)> =
            sqlx::query_as(ARRAY_TYPES).persistent(false).fetch_all(&mut server).await.map_err(explain)?;
        let mut elements = HashMap::new();
        for (array, element, separator) in arrays {
            elements.insert(array.0, Element { oid: element.0, separator: separator.chars().next().unwrap_or(',') });
        }
        Ok(Self { server, parameters: HashMap::new(), elements })
    }

    pub async fn probe(&mut self) -> Result<()> {
        Ok(self.server.ping().await?)
    }

    pub async fn query(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<Afterwards> {
        let time_left = job.time.end.saturating_duration_since(Instant::now());
        let with_grace = TimeLimit { end: job.time.end + GRACE, ..job.time };
        match with_grace.run("and the server does not answer", self.run(bound, time_left, rows)).await {
            Ok(Afterwards::AsGoodAsNew) => {
                let reset = with_grace.run("", self.execute("DISCARD ALL".to_owned())).await;
                Ok(Afterwards::as_good_as_new_if(reset.is_ok()))
            }
            Err(error) if was_cancelled(&error) && Instant::now() >= job.time.end => {
                bail!("{}, and the server cancelled the query", job.time.passed())
            }
            other => other,
        }
    }

    async fn run(&mut self, bound: &BoundQuery, time_left: Duration, rows: &mut Rows<'_>) -> Result<Afterwards> {
        let query = &bound.query;
        let types = self.parameter_types(query).await?;
        // VACUUM, and a procedure that commits, cannot run in a transaction.
        let in_transaction = query.readonly || parameters::is_preparable(query);
        let scope = if in_transaction { Scope::Transaction } else { Scope::Session };
        let (begin, set) = match scope {
            Scope::Transaction if query.readonly => ("BEGIN READ ONLY;", "SET LOCAL"),
            Scope::Transaction => ("BEGIN;", "SET LOCAL"),
            Scope::Session => ("", "SET"),
        };
        let milliseconds = time_left.as_millis() + 2;
        self.execute(format!("{begin} {set} statement_timeout = {milliseconds}; {set} bytea_output = hex")).await?;

        let statement = self.bind(bound, &types, scope).await?;
        let mut results = sqlx::raw_sql(AssertSqlSafe(statement)).fetch_many(&mut self.server);
        let mut names = None;
        while let Some(result) = results.try_next().await.map_err(explain)? {
            match result {
                Either::Left(done) => {
                    rows.affected = Some(done.rows_affected()).filter(|count| *count > 0 || names.is_none())
                }
                Either::Right(row) => {
                    let names = names.get_or_insert_with(|| distinct_names(row.columns().iter().map(Column::name)));
                    if !rows.is_full() {
                        push_row(rows, &row, names, &self.elements)?;
                    }
                    if rows.is_full() && rows.should_stop(query) {
                        return Ok(Afterwards::MustClose);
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
        Ok(Afterwards::AsGoodAsNew)
    }

    /// A read-only transaction still lets some writes through, such as those to large objects. None is kept.
    async fn roll_back(&mut self, rows: &mut Rows<'_>) -> Result<()> {
        let ending = sqlx::raw_sql("SELECT 1 WHERE pg_catalog.txid_current_if_assigned() IS NOT NULL; ROLLBACK");
        if !ending.fetch_all(&mut self.server).await.map_err(explain)?.is_empty() {
            rows.notices.push("The query is `readonly`, so what it changed was rolled back.".to_owned());
        }
        Ok(())
    }

    /// Gives the statement that runs the query with its values.
    async fn bind(&mut self, bound: &BoundQuery, types: &[String], scope: Scope) -> Result<String> {
        let mut arguments = Vec::new();
        for (index, (value, type_name)) in bound.values.iter().zip(types).enumerate() {
            let number = index + 1;
            let argument = parameters::bind(&mut self.server, number, value, type_name, scope).await;
            arguments.push(argument.with_context(|| format!("parameter {number} is not a valid {type_name}"))?);
        }
        if arguments.is_empty() || !parameters::is_preparable(&bound.query) {
            return Ok(with_expressions(&bound.query.template, &arguments));
        }
        self.execute(format!("PREPARE call ({}) AS {}", types.join(", "), bound.query.template)).await?;
        Ok(format!("EXECUTE call ({})", arguments.join(", ")))
    }

    async fn parameter_types(&mut self, query: &Query) -> Result<Vec<String>> {
        if let Some(known) = self.parameters.get(&query.name) {
            return Ok(known.clone());
        }
        let types = parameters::types_of(&mut self.server, query).await?;
        self.parameters.insert(query.name.clone(), types.clone());
        Ok(types)
    }

    async fn execute(&mut self, statement: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut self.server).await.map(drop).map_err(explain)
    }
}

fn was_cancelled(error: &anyhow::Error) -> bool {
    error.downcast_ref::<ServerError>().is_some_and(|said| said.state == QUERY_CANCELLED)
}

fn push_row(rows: &mut Rows<'_>, row: &PgRow, keys: &[String], elements: &HashMap<u32, Element>) -> Result<()> {
    let mut cells = Vec::new();
    for column in row.columns() {
        let text: Option<&str> = row.try_get_unchecked(column.ordinal())?;
        cells.push(Cell { column: column.name(), bytes: text.map(str::as_bytes) });
    }
    rows.push_row(keys, &cells, |index, bytes| {
        let oid = row.column(index).type_info().oid().map_or(0, |oid| oid.0);
        values::output(&String::from_utf8_lossy(bytes), Type { oid, element: elements.get(&oid).copied() })
    });
    Ok(())
}
