//! MySQL and MariaDB. sqlx cannot reset a session, so a connection is kept only if nothing was left on it.

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::TryStreamExt;
use policy::statement::mysql::looks_stateless;
use policy::statement::verb::verb;
use policy::{BoundQuery, Query};
use sqlx::mysql::{MySqlArguments, MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection as _, Either, Executor, MySql, Row, TypeInfo};

use super::values::{self, ColumnType, Input};
use crate::db::errors::{ServerError, explain, explain_login};
use crate::db::job::{Afterwards, Job};
use crate::db::rows::{Cell, Rows};
use crate::db::tunnel;
use crate::db::value::distinct_names;
use crate::secrets::random_name;
use crate::time_limit::PROBE_TIME_LIMIT;

/// Counts of statements that leave something on a session. Those inside functions and triggers count too.
const TRACES: &str =
    "SHOW SESSION STATUS WHERE Variable_name IN ('Com_set_option', 'Com_create_table', 'Com_create_temporary_table');
    /*M! SELECT 'variables', CAST(COUNT(*) AS CHAR) FROM information_schema.USER_VARIABLES */";
/// MariaDB keeps each sequence's last value on the session, and counts nothing for it. A sequence is a table, though.
const TABLES_OPENED: &str =
    "/*M! SHOW SESSION STATUS WHERE Variable_name IN ('Table_open_cache_hits', 'Table_open_cache_misses') */";
/// The warnings that a value was cut or misread to fit a type.
const MISMATCHES: [u32; 2] = [1292, 1366];
/// So that other warnings cannot crowd those out.
const KEEP_ALL_WARNINGS: &str = "SET SESSION max_error_count = 65535";
const CLEAN_UP: &str = "DO RELEASE_ALL_LOCKS(), LAST_INSERT_ID(0)";
/// Whatever is not allowed inside an XA transaction.
const XA_REFUSAL: &str = "XAE07";

pub(in crate::db) struct Connection {
    server: MySqlConnection,
    id: u64,
}

/// The statements that begin and end a query's transaction.
struct Transaction {
    begin: String,
    end: String,
}

impl Transaction {
    fn for_query(query: &Query) -> Self {
        if !query.readonly {
            return Self {
                begin: "SET SESSION TRANSACTION READ WRITE; START TRANSACTION".into(),
                end: "COMMIT".into(),
            };
        }
        let verbs_that_run_no_procedure = ["select", "with", "show", "explain", "describe", "values", "table"];
        let hides_nothing = !query.template.contains("/*!") && !query.template.contains("/*M!");
        if hides_nothing && verbs_that_run_no_procedure.contains(&verb(&query.template).as_str()) {
            return Self {
                begin: "SET SESSION TRANSACTION READ ONLY; START TRANSACTION".into(),
                end: "ROLLBACK".into(),
            };
        }
        // A procedure can end an ordinary transaction and start one that writes. It cannot end this one without its name.
        let name = random_name();
        Self {
            begin: format!("SET SESSION TRANSACTION READ ONLY; XA START '{name}'"),
            end: format!("XA END '{name}'; XA ROLLBACK '{name}'"),
        }
    }
}

impl Connection {
    pub async fn open(job: &Job<'_>) -> Result<Self> {
        let login = &job.destination.login;
        let mut options = MySqlConnectOptions::new()
            .host(&login.host)
            .port(login.port)
            .username(&login.user)
            .password(job.password()?)
            .database(&job.destination.database)
            .ssl_mode(if job.destination.tls { MySqlSslMode::VerifyIdentity } else { MySqlSslMode::Disabled })
            .ssl_ca_from_pem(job.extra_authorities())
            // Count the rows that a write changed, not those that it matched.
            .found_rows(false)
            .disable_statement_logging();
        let tunnel_socket = tunnel::open(job, "mysql").await?;
        if let Some(tunnel_socket) = &tunnel_socket {
            options = options.socket(tunnel_socket.directory.join("mysql"));
        }
        let mut server = options.connect().await.map_err(explain_login)?;
        let id = server
            .fetch_one("SELECT CONNECTION_ID()")
            .await
            .and_then(|row| row.try_get_unchecked(0))
            .map_err(explain)?;
        server.execute(KEEP_ALL_WARNINGS).await.map_err(explain)?;
        Ok(Self { server, id })
    }

    pub async fn probe(&mut self) -> Result<()> {
        Ok(self.server.ping().await?)
    }

    pub async fn query(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<Afterwards> {
        if let Ok(finished) = tokio::time::timeout_at(job.time.end, self.run(job, bound, rows)).await {
            return finished.map_err(|error| in_our_words(error, &bound.query));
        }
        // The server would otherwise run the query to its end.
        let killing = tokio::time::timeout(PROBE_TIME_LIMIT, Self::kill(job, "CONNECTION", self.id));
        let fate = match killing.await {
            Ok(Ok(())) => "the server cancelled the query",
            _ => "the query may still be running",
        };
        anyhow::bail!("{}, and {fate}", job.time.passed())
    }

    /// `what` is CONNECTION or QUERY.
    async fn kill(job: &Job<'_>, what: &str, id: u64) -> Result<()> {
        Self::open(job).await?.server.execute(AssertSqlSafe(format!("KILL {what} {id}"))).await.map_err(explain)?;
        Ok(())
    }

    async fn run(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<Afterwards> {
        let BoundQuery { query, values } = bound;
        let transaction = Transaction::for_query(query);
        // A read-only transaction cannot advance a sequence.
        let traces = if query.readonly { TRACES.to_owned() } else { format!("{TABLES_OPENED}; {TRACES}") };
        let before = self.counts(format!("{}; {traces}", transaction.begin)).await?;
        let mut results = self.server.fetch_many(with_values(bound));
        let mut names = None;
        let mut returned = 0;
        let mut changed = 0;
        while let Some(result) = results.try_next().await.map_err(explain)? {
            match result {
                Either::Left(done) => {
                    changed += done.rows_affected();
                    // A procedure may give another result set, with other columns.
                    names = None;
                }
                Either::Right(row) => {
                    let names = names.get_or_insert_with(|| distinct_names(row.columns().iter().map(Column::name)));
                    if !rows.is_full() {
                        push_row(rows, &row, names);
                    }
                    if rows.is_full() && rows.should_stop(query) {
                        if !values.is_empty() {
                            // The warnings come only once the statement has ended.
                            Self::kill(job, "QUERY", self.id)
                                .await
                                .context("cannot stop the query to check its rows")?;
                            while let Ok(Some(_)) = results.try_next().await {}
                            drop(results);
                            self.check_warnings().await?;
                        }
                        return Ok(Afterwards::MustClose);
                    }
                    returned += 1;
                }
            }
        }
        drop(results);
        rows.affected = Some(if changed > 0 { changed } else { returned });
        if !values.is_empty() {
            self.check_warnings().await?;
        }
        sqlx::raw_sql(AssertSqlSafe(transaction.end)).execute(&mut self.server).await.map_err(explain)?;
        if !looks_stateless(&query.template) {
            return Ok(Afterwards::MustClose);
        }
        let after = self.counts(format!("{CLEAN_UP}; {traces}")).await;
        Ok(Afterwards::as_good_as_new_if(after.is_ok_and(|after| after == before)))
    }

    /// MySQL finds the number 0 equal to any word, and only warns: the rows would be the wrong ones.
    async fn check_warnings(&mut self) -> Result<()> {
        let warnings = self.server.fetch_all("SHOW WARNINGS").await.map_err(explain)?;
        for warning in &warnings {
            ensure!(!MISMATCHES.contains(&warning.try_get_unchecked(1)?), MISMATCH);
        }
        Ok(())
    }

    /// Runs statements whose rows are a name and a count, and gives the counts.
    async fn counts(&mut self, statements: String) -> Result<Vec<Vec<u8>>> {
        let rows = sqlx::raw_sql(AssertSqlSafe(statements)).fetch_all(&mut self.server).await.map_err(explain)?;
        Ok(rows.iter().map(|row| row.try_get_unchecked(1)).collect::<Result<_, _>>()?)
    }
}

/// The server's own message quotes the value that did not fit, which may be another row's.
const MISMATCH: &str = "a parameter does not have its column's type, so the query was rolled back. \
    Send text as a string, and a number as a number";

fn in_our_words(error: anyhow::Error, query: &Query) -> anyhow::Error {
    match error.downcast_ref::<ServerError>() {
        Some(said) if said.message.starts_with("Truncated incorrect") => {
            anyhow!("{MISMATCH} (SQLSTATE {})", said.state)
        }
        Some(said) if said.state == XA_REFUSAL && query.readonly => anyhow!(
            "the query is `readonly`, and may not end its read-only transaction, as a commit or a change to a table's \
             definition would (SQLSTATE 25006). The user can take `readonly` off the query"
        ),
        _ => error,
    }
}

fn with_values(bound: &BoundQuery) -> sqlx::query::Query<'static, MySql, MySqlArguments> {
    let mut statement = sqlx::query(AssertSqlSafe(bound.query.template.clone()));
    for (value, declared) in bound.values.iter().zip(&bound.query.types) {
        statement = match values::input(value, declared) {
            Input::Null => statement.bind(None::<String>),
            Input::Signed(number) => statement.bind(number),
            Input::Unsigned(number) => statement.bind(number),
            Input::Float(number) => statement.bind(number),
            Input::Bytes(bytes) => statement.bind(bytes),
            Input::Text(text) => statement.bind(text),
        };
    }
    statement
}

fn push_row(rows: &mut Rows<'_>, row: &MySqlRow, keys: &[String]) {
    let mut cells = Vec::new();
    for column in row.columns() {
        // Read as bytes, since sqlx's own types take a zero date for NULL.
        cells.push(Cell { column: column.name(), bytes: row.try_get_unchecked(column.ordinal()).ok() });
    }
    rows.push_row(keys, &cells, |index, bytes| {
        let kind = row.column(index).type_info();
        values::output(bytes, &ColumnType { name: kind.name(), is_text: <str as sqlx::Type<MySql>>::compatible(kind) })
    });
}
