//! Sending a checked request: one module for each kind of upstream.

mod db;
mod http;
pub(crate) mod ssh;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use protocol::config::{Login, Target};
use protocol::policy::{Checked, HttpRequest, Request};
use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) use self::http::TokenSlot;
use crate::catalog::Entry;
use crate::kept::Kept;
use crate::permit::Permit;
use crate::redact::Redacted;

/// How long a kept connection has to show that it is alive, before it is replaced.
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(3);

/// A short `timeout_seconds` must leave time to connect anew, or a dead connection would never be replaced.
pub(crate) fn probe_time(call_time_limit: Option<Duration>) -> Duration {
    call_time_limit.map_or(PROBE_TIME_LIMIT, |limit| PROBE_TIME_LIMIT.min(limit / 3))
}

pub(crate) struct Outcome {
    pub result: Redacted,
    /// For the audit log: the HTTP status, the exit code, or else 200.
    pub status: i64,
}

/// By preset name.
#[derive(Default)]
pub(crate) struct Connections {
    http: Kept<http::Client>,
    ssh: Kept<Arc<ssh::Connection>>,
    db: Kept<Arc<db::Pool>>,
}

impl Connections {
    pub fn sweep(&self) {
        self.http.sweep();
        self.ssh.sweep();
        self.db.sweep();
    }
}

pub(crate) async fn send(permit: &Permit<'_>, entry: &Entry, checked: &Checked) -> Result<Outcome> {
    // Boxed, so that a call's task is only as large as its own kind needs.
    match (checked.request(), &entry.preset.target) {
        (Request::Http(request), Target::Http(target)) => Box::pin(http::send(permit, entry, target, request)).await,
        (Request::Ssh(command), _) => Box::pin(ssh::exec::run(permit, entry, command)).await,
        (Request::Transfer(transfer), _) => Box::pin(ssh::sftp::transfer(permit, entry, transfer)).await,
        (Request::Query(query), Target::Db(target)) => Box::pin(db::run(permit, entry, target, query)).await,
        (Request::Probe { http, seconds }, _) => {
            let probe =
                tokio::time::timeout(Duration::from_secs(*seconds), Box::pin(probe(permit, entry, http.as_ref())))
                    .await;
            let status = probe.unwrap_or_else(|_| Err(anyhow!("no answer within {seconds} s")))?;
            Ok(Outcome {
                result: Redacted::object([("status", status.map(Redacted::number))]),
                status: status.unwrap_or(200),
            })
        }
        _ => bail!("the request does not fit the preset"),
    }
}

/// Signs in. Of an HTTP reply, only the status is kept.
async fn probe(permit: &Permit<'_>, entry: &Entry, request: Option<&HttpRequest>) -> Result<Option<i64>> {
    match (&entry.preset.target, request) {
        (Target::Http(target), Some(request)) => Ok(Some(http::send(permit, entry, target, request).await?.status)),
        (Target::Db(target), _) => db::log_in(permit, entry, target).await.map(|()| None),
        _ => ssh::connection(permit, entry).await.map(|_| None),
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection to the preset's host, through its SSH preset if it has one.
async fn dial(permit: &Permit<'_>, entry: &Entry, login: &Login) -> Result<Box<dyn Duplex>> {
    let unreachable = || format!("cannot reach {}:{}", login.host, login.port);
    if let Some(bastion) = &entry.through {
        return ssh::tunnel(permit, bastion, login)
            .await
            .with_context(|| format!("{} through preset `{}`", unreachable(), bastion.preset.name()));
    }
    let stream = tokio::net::TcpStream::connect((login.host.as_str(), login.port)).await.with_context(unreachable)?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// The preset's `timeout_seconds`, counted from now.
#[derive(Clone, Copy)]
struct TimeLimit {
    length: Duration,
    end: tokio::time::Instant,
}

impl TimeLimit {
    fn of(entry: &Entry, default_seconds: u64) -> Self {
        let length = entry.preset.timeout.unwrap_or(Duration::from_secs(default_seconds));
        Self { length, end: tokio::time::Instant::now() + length }
    }

    /// `consequence` says what became of the request if the time runs out.
    async fn run<T>(self, consequence: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout_at(self.end, work)
            .await
            .unwrap_or_else(|_| Err(anyhow!("{}, {consequence}", self.passed())))
    }

    fn passed(self) -> String {
        format!("timed out after {} s (the preset's `timeout_seconds`)", self.length.as_secs())
    }
}
