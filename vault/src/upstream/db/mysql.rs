//! MySQL and MariaDB. sqlx cannot reset a session, so a connection is kept only if nothing was left on it.

use anyhow::Result;
use futures_util::TryStreamExt;
use protocol::policy::BoundQuery;
use protocol::shape::Json;
use protocol::sql::mysql::{self, Input};
use protocol::sql::{self};
use sqlx::mysql::{MySqlColumn, MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{AssertSqlSafe, Column, ConnectOptions, Connection as _, Either, Executor, MySql, Row, TypeInfo};

use super::{Job, Rows, explain, tunnel};
use crate::upstream::PROBE_TIME_LIMIT;

/// Counts of statements that leave something on a session. Those inside functions and triggers count too.
const TRACES: &str =
    "SHOW SESSION STATUS WHERE Variable_name IN ('Com_set_option', 'Com_create_table', 'Com_create_temporary_table');
    /*M! SELECT 'variables', CAST(COUNT(*) AS CHAR) FROM information_schema.USER_VARIABLES */";
/// The warnings that a value was cut or misread to fit a type.
const MISMATCHES: [u32; 2] = [1292, 1366];
const CLEAN_UP: &str = "DO RELEASE_ALL_LOCKS(), LAST_INSERT_ID(0)";

pub(super) struct Connection {
    server: MySqlConnection,
    id: u64,
}

impl Connection {
    pub async fn open(job: &Job<'_>) -> Result<Self> {
        let login = &job.target.login;
        let mut options = MySqlConnectOptions::new()
            .host(&login.host)
            .port(login.port)
            .username(&login.user)
            .password(job.permit.secret(&login.secret).await?.expose())
            .database(&job.target.database)
            .ssl_mode(if job.target.tls { MySqlSslMode::VerifyIdentity } else { MySqlSslMode::Disabled })
            .ssl_ca_from_pem(job.extra_authorities())
            // Count the rows that a write changed, not those that it matched.
            .found_rows(false)
            .disable_statement_logging();
        let doorway = tunnel::open(job, "mysql").await?;
        if let Some(doorway) = &doorway {
            options = options.socket(doorway.directory.join("mysql"));
        }
        let mut server = options.connect().await.map_err(super::explain_login)?;
        let id = server
            .fetch_one("SELECT CONNECTION_ID()")
            .await
            .and_then(|row| row.try_get_unchecked(0))
            .map_err(explain)?;
        Ok(Self { server, id })
    }

    pub async fn probe(&mut self) -> Result<()> {
        Ok(self.server.ping().await?)
    }

    /// Returns whether the connection is as good as new.
    pub async fn query(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<bool> {
        if let Ok(finished) = tokio::time::timeout_at(job.time.end, self.run(bound, rows)).await {
            return finished;
        }
        // The server would otherwise run the query to its end.
        let kill = async {
            anyhow::Ok(Self::open(job).await?.server.execute(AssertSqlSafe(format!("KILL {}", self.id))).await?)
        };
        let killed = matches!(tokio::time::timeout(PROBE_TIME_LIMIT, kill).await, Ok(Ok(_)));
        anyhow::bail!(
            "{}, and {}",
            job.time.passed(),
            if killed { "the server cancelled the query" } else { "the query may still be running" }
        )
    }

    async fn run(&mut self, BoundQuery { query, values }: &BoundQuery, rows: &mut Rows<'_>) -> Result<bool> {
        // On the session, so that it holds even after a procedure commits.
        let mode = if query.readonly { "READ ONLY" } else { "READ WRITE" };
        let before = self.traces(format!("SET SESSION TRANSACTION {mode}; START TRANSACTION")).await?;
        let mut statement = sqlx::query(AssertSqlSafe(query.template.clone()));
        for (value, declared) in values.iter().zip(&query.types) {
            statement = match mysql::input(value, declared) {
                Input::Null => statement.bind(None::<String>),
                Input::Signed(number) => statement.bind(number),
                Input::Unsigned(number) => statement.bind(number),
                Input::Float(number) => statement.bind(number),
                Input::Bytes(bytes) => statement.bind(bytes),
                Input::Text(text) => statement.bind(text),
            };
        }
        let (mut results, mut names) = (self.server.fetch_many(statement), None);
        let (mut returned, mut changed) = (0, 0);
        while let Some(result) = results.try_next().await.map_err(explain)? {
            match result {
                // A procedure may give several result sets.
                Either::Left(done) => (changed, names) = (changed + done.rows_affected(), None),
                Either::Right(row) => {
                    let names =
                        names.get_or_insert_with(|| sql::distinct_names(row.columns().iter().map(Column::name)));
                    if !rows.push(|| {
                        Ok(Json::object(names.iter().zip(row.columns().iter().map(|column| cell(&row, column)))))
                    })? && rows.should_stop(query)
                    {
                        return Ok(false);
                    }
                    returned += 1;
                }
            }
        }
        drop(results);
        rows.affected = Some(if changed > 0 { changed } else { returned });
        // MySQL compares 0 with any word, and only warns: the rows would be the wrong ones.
        let warnings = if values.is_empty() {
            Vec::new()
        } else {
            self.server.fetch_all("SHOW WARNINGS").await.map_err(explain)?
        };
        if let Some(warning) = warnings
            .iter()
            .find(|warning| warning.try_get_unchecked::<u32, _>(1).is_ok_and(|code| MISMATCHES.contains(&code)))
        {
            anyhow::bail!(
                "a parameter does not have its column's type, so the query was rolled back: {}",
                warning.try_get_unchecked::<String, _>(2)?
            );
        }
        self.server.execute("COMMIT").await.map_err(explain)?;
        Ok(mysql::looks_stateless(&query.template)
            && self.traces(CLEAN_UP.to_owned()).await.is_ok_and(|after| after == before))
    }

    /// Runs `first`, and then reads the counts.
    async fn traces(&mut self, first: String) -> Result<Vec<Vec<u8>>> {
        let rows = sqlx::raw_sql(AssertSqlSafe(format!("{first}; {TRACES}")))
            .fetch_all(&mut self.server)
            .await
            .map_err(explain)?;
        Ok(rows.iter().map(|row| row.try_get_unchecked(1)).collect::<Result<_, _>>()?)
    }
}

/// Read as bytes, since sqlx's own types take a zero date for NULL.
fn cell(row: &MySqlRow, column: &MySqlColumn) -> Json {
    let (kind, bytes) = (column.type_info(), row.try_get_unchecked::<&[u8], _>(column.ordinal()));
    bytes.map_or_else(
        |_| Json::of(&()),
        |bytes| mysql::output(bytes, kind.name(), <str as sqlx::Type<MySql>>::compatible(kind)),
    )
}
