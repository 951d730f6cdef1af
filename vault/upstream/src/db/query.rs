//! A named query, on an idle connection if one is alive. Only a probe is ever tried twice, never the query.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use policy::{BoundQuery, DbDestination};
use tokio::sync::Semaphore;

use super::engines::Connection;
use super::errors::without_data;
use super::job::{Afterwards, Job};
use super::rows::Rows;
use crate::cache::{Deadline, LONGEST_UNUSED, locked};
use crate::call::{Call, Reply};

const USUAL_TIME_LIMIT: Duration = Duration::from_secs(30);
const CONNECTIONS_AT_ONCE: usize = 8;

struct Pool {
    idle: Mutex<Vec<Idle>>,
    turns: Semaphore,
}

struct Idle {
    connection: Connection,
    until: Deadline,
}

pub(crate) async fn run(call: &Call<'_>, destination: &DbDestination, bound: &BoundQuery) -> Result<Reply> {
    let job = Job { call, destination, time: call.time_limit(USUAL_TIME_LIMIT) };
    let new_pool = async { Ok(Pool { idle: Mutex::default(), turns: Semaphore::new(CONNECTIONS_AT_ONCE) }) };
    let pool = call.connections.get(call.target.cache_key, new_pool).await?;
    let getting_ready = async {
        let turn = pool.turns.acquire().await?;
        call.reply_memory.wait_for_client().await;
        Ok((turn, pool.take(&job).await?))
    };
    let (_turn, mut connection) = job.time.run("before the query was sent", getting_ready).await?;

    let mut rows = Rows::new(call.secrets.redactor(), &call.target.preset.result);
    // A connection whose query failed is closed, which rolls its transaction back.
    let afterwards = match connection.query(&job, bound, &mut rows).await {
        Ok(afterwards) => afterwards,
        Err(error) if rows.hidden().is_empty() => return Err(error),
        Err(error) => return Err(without_data(error)),
    };
    if afterwards == Afterwards::AsGoodAsNew && !rows.had_huge_value {
        pool.give_back(connection);
    }
    Ok(Reply::done(rows.into_result()))
}

pub(crate) async fn probe(call: &Call<'_>, destination: &DbDestination) -> Result<()> {
    Connection::open(&Job { call, destination, time: call.time_limit(USUAL_TIME_LIMIT) }).await.map(drop)
}

impl Pool {
    async fn take(&self, job: &Job<'_>) -> Result<Connection> {
        let idle = locked(&self.idle).pop();
        if let Some(Idle { mut connection, .. }) = idle {
            if let Ok(Ok(())) = tokio::time::timeout(job.call.probe_time(), connection.probe()).await {
                return Ok(connection);
            }
            // Whatever ended it has most likely ended the others.
            locked(&self.idle).clear();
        }
        Connection::open(job).await
    }

    fn give_back(&self, connection: Connection) {
        let mut idle = locked(&self.idle);
        idle.retain(|other| !other.until.has_passed());
        idle.push(Idle { connection, until: Deadline::after(LONGEST_UNUSED) });
    }
}
