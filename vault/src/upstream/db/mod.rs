//! A named query, on a kept connection if one is alive. Only a probe is ever tried twice, never the query.

mod mysql;
mod postgres;
mod redis;
mod redis_fields;
mod rows;
mod tunnel;

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use protocol::config::DbTarget;
use protocol::policy::{BoundQuery, Engine};
use tokio::sync::Semaphore;

use self::rows::{Cell, Rows};
use super::{Outcome, TimeLimit, tls};
use crate::catalog::Entry;
use crate::kept::{Deadline, KEPT_UNUSED};
use crate::locked;
use crate::permit::Permit;

const CONNECTIONS_AT_ONCE: usize = 8;

pub(super) struct Pool {
    idle: Mutex<Vec<(Deadline, Connection)>>,
    turns: Semaphore,
}

enum Connection {
    Postgres(postgres::Connection),
    Mysql(mysql::Connection),
    Redis(redis::Connection),
}

/// All that an engine needs for one call.
struct Job<'a> {
    permit: &'a Permit<'a>,
    entry: &'a Entry,
    target: &'a DbTarget,
    time: TimeLimit,
}

pub(super) async fn run(permit: &Permit<'_>, entry: &Entry, target: &DbTarget, bound: &BoundQuery) -> Result<Outcome> {
    permit.read_all(entry.preset.secrets()).await?;
    let job = Job { permit, entry, target, time: TimeLimit::of(entry, 30) };
    let new_pool = async { Ok(Arc::new(Pool { idle: Mutex::default(), turns: Semaphore::new(CONNECTIONS_AT_ONCE) })) };
    let pool = permit.standing.connections.db.get(entry.preset.name(), new_pool).await?;
    let ready = async {
        let turn = pool.turns.acquire().await?;
        permit.session.room.wait_for_client().await;
        Ok((turn, pool.take(&job).await?))
    };
    let (_turn, mut connection) = job.time.run("before the query was sent", ready).await?;

    let mut rows = Rows::new(permit.redactor(), &entry.preset.result);
    // A connection whose query failed or was stopped is closed, which rolls its transaction back.
    let queried = match &mut connection {
        Connection::Postgres(connection) => connection.query(&job, bound, &mut rows).await,
        Connection::Mysql(connection) => connection.query(&job, bound, &mut rows).await,
        Connection::Redis(connection) => connection.query(&job, bound, &mut rows).await,
    };
    let is_clean = queried.map_err(|error| if rows.hidden().is_empty() { error } else { without_data(error) })?;
    if is_clean && !rows.had_huge_value {
        let mut idle = locked(&pool.idle);
        idle.retain(|(deadline, _)| !deadline.has_passed());
        idle.push((Deadline::after(KEPT_UNUSED), connection));
    }
    Ok(Outcome { result: rows.into_result(), status: 200 })
}

impl Pool {
    async fn take(&self, job: &Job<'_>) -> Result<Connection> {
        let kept = locked(&self.idle).pop();
        if let Some((_, mut connection)) = kept {
            if matches!(tokio::time::timeout(job.permit.probe_time, connection.probe()).await, Ok(Ok(()))) {
                return Ok(connection);
            }
            // Whatever ended it has most likely ended the others.
            locked(&self.idle).clear();
        }
        Connection::open(job).await
    }
}

pub(super) async fn log_in(permit: &Permit<'_>, entry: &Entry, target: &DbTarget) -> Result<()> {
    Connection::open(&Job { permit, entry, target, time: TimeLimit::of(entry, 30) }).await.map(drop)
}

impl Connection {
    async fn open(job: &Job<'_>) -> Result<Self> {
        let connection = match job.target.engine {
            Engine::Postgres => postgres::Connection::open(job).await.map(Connection::Postgres),
            Engine::Mysql => mysql::Connection::open(job).await.map(Connection::Mysql),
            Engine::Redis => redis::Connection::open(job).await.map(Connection::Redis),
        };
        connection
            .map_err(tls::explain)
            .with_context(|| format!("cannot connect to {} {}", job.target.engine.name(), job.target.login.address()))
    }

    async fn probe(&mut self) -> Result<()> {
        match self {
            Self::Postgres(connection) => connection.probe().await,
            Self::Mysql(connection) => connection.probe().await,
            Self::Redis(connection) => connection.probe().await,
        }
    }
}

impl Job<'_> {
    /// The authorities to trust beside the system's, as sqlx takes them.
    fn extra_authorities(&self) -> Vec<u8> {
        let network = &self.permit.standing.keys.settings().network;
        self.entry.ca_text.as_ref().or(network.ca_certificates.as_ref()).cloned().unwrap_or_default().into_bytes()
    }
}

/// What a database said about a statement.
#[derive(Debug)]
struct ServerError {
    message: String,
    state: String,
}

impl std::fmt::Display for ServerError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} (SQLSTATE {})", self.message, self.state)
    }
}

impl std::error::Error for ServerError {}

/// A server's message may quote any value of any row, and nothing in it says from which column.
fn without_data(mut error: anyhow::Error) -> anyhow::Error {
    // Connection, transaction state, login, catalog, rollback, syntax and rights, resources, and cancellation.
    const CLASSES_WITHOUT_DATA: [&str; 9] = ["08", "25", "28", "3D", "40", "42", "53", "57", "70"];
    if let Some(said) = error.downcast_mut::<ServerError>()
        && !CLASSES_WITHOUT_DATA.iter().any(|class| said.state.starts_with(class))
    {
        said.message = "the query failed, and the server's message is withheld, as it may quote one of the preset's \
                        `hidden_fields`"
            .to_owned();
    }
    error
}

/// The server's own words where there are any. sqlx repeats them down its chain of causes.
fn explain(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Database(error) => {
            ServerError { message: error.message().to_owned(), state: error.code().unwrap_or_default().into() }.into()
        }
        sqlx::Error::Io(error) => anyhow::anyhow!(
            "the connection failed ({error}). Nothing is sent again, so check whether a write took effect"
        ),
        other => anyhow::anyhow!("{other}"),
    }
}

fn explain_login(error: sqlx::Error) -> anyhow::Error {
    match error {
        sqlx::Error::Io(error) => error.into(),
        other => explain(other),
    }
}
