//! A connection to Redis.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use policy::{BoundQuery, Query, statement};
use protocol::json::Json;
use protocol::limits::RESPONSE_BYTES;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, RedisConnectionInfo, RedisError, ServerErrorKind, Value};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio_util::io::InspectReader;

use super::hidden;
use crate::db::errors::{connection_failed, login_refused};
use crate::db::job::{ConnectionState, Job};
use crate::db::rows::Rows;
use crate::db::value;
use crate::tls;

/// The library reads a reply whole. So a connection may only ever read so much, and is retired long before.
const RETIRED_AFTER: usize = 1 << 20;
const READ_CAP: usize = RETIRED_AFTER + RESPONSE_BYTES;
/// These commands change nothing, yet have no `readonly` flag, which is about keys.
const HARMLESS: [&str; 4] = ["ping", "echo", "time", "info"];

pub(in crate::db) struct Connection {
    server: MultiplexedConnection,
    bytes_read: Arc<AtomicUsize>,
    /// Queries whose commands the server has called read-only.
    only_read: HashSet<String>,
    /// Dropping the task closes the socket, which ends a blocking command.
    _driver: JoinSet<()>,
}

impl Connection {
    pub async fn open(job: &Job<'_>) -> Result<Self> {
        let login = &job.destination.login;
        let mut stream = job.dial().await?;
        if job.destination.tls {
            stream = job.secure(stream).await?;
        }
        let (reading, writing) = tokio::io::split(stream);
        let bytes_read = Arc::new(AtomicUsize::new(0));
        let counter = bytes_read.clone();
        let reading = InspectReader::new(reading.take(READ_CAP as u64), move |bytes| {
            counter.fetch_add(bytes.len(), Ordering::Relaxed);
        });
        let mut info = RedisConnectionInfo::default()
            .set_password(job.password()?)
            .set_db(job.destination.database.parse()?)
            .set_skip_set_lib_name();
        if !login.user.is_empty() {
            info = info.set_username(&login.user);
        }
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let connected = MultiplexedConnection::new_with_config(&info, tokio::io::join(reading, writing), config).await;
        let (server, driver) = connected.map_err(explain_login)?;
        Ok(Self { server, bytes_read, only_read: HashSet::new(), _driver: JoinSet::from_iter([driver]) })
    }

    pub async fn probe(&mut self) -> Result<()> {
        // Even a refusal shows that the connection is alive.
        Ok(self.server.send_packed_command(&redis::cmd("PING")).await.map(drop)?)
    }

    pub async fn query(&mut self, job: &Job<'_>, bound: &BoundQuery, rows: &mut Rows<'_>) -> Result<ConnectionState> {
        let query = &bound.query;
        let arguments = statement::redis::arguments(&query.template, &bound.values);
        let exchange = async {
            if query.readonly && !self.only_read.contains(&query.name) {
                self.require_read_only(query, &arguments).await?;
            }
            self.send(&arguments).await
        };
        let reply = job.time.run("and the connection was closed", exchange).await?;
        match hidden::hide(rows.hidden(), &arguments, reply) {
            Some(reply) => rows.push(as_json(reply)),
            None => rows.notices.push(hidden::WITHHELD.to_owned()),
        }
        rows.returned = 1;
        rows.mark_completed();
        let is_retired = self.bytes_read.load(Ordering::Relaxed) >= RETIRED_AFTER;
        Ok(ConnectionState::reusable_if(!is_retired && !statement::redis::is_stateful(&arguments[0])))
    }

    async fn require_read_only(&mut self, query: &Query, arguments: &[String]) -> Result<()> {
        let command = arguments[0].to_ascii_lowercase();
        // `OBJECT ENCODING` and its like have flags of their own.
        let subcommand = statement::redis::words(&query.template).nth(1).unwrap_or_default();
        let question = ["COMMAND".to_owned(), "INFO".to_owned(), format!("{command}|{subcommand}"), command.clone()];
        let answer = self
            .send(&question)
            .await
            .map_err(|error| error.context("`readonly` needs the right to run COMMAND INFO"))?;
        let flags =
            answer.as_sequence().unwrap_or_default().iter().find_map(|info| info.as_sequence()?.get(2)?.as_sequence());
        let is_flagged = flags.unwrap_or_default().contains(&Value::SimpleString("readonly".to_owned()));
        ensure!(
            is_flagged || HARMLESS.contains(&command.as_str()),
            "the query is `readonly`, and Redis does not flag {} as read-only",
            arguments[0]
        );
        self.only_read.insert(query.name.clone());
        Ok(())
    }

    async fn send(&mut self, arguments: &[String]) -> Result<Value> {
        match self.server.send_packed_command(redis::Cmd::new().arg(arguments)).await {
            // Following the redirection would send the password to a host that the server names, and the owner never did.
            Ok(Value::ServerError(error))
                if matches!(error.kind(), Some(ServerErrorKind::Moved | ServerErrorKind::Ask)) =>
            {
                bail!(
                    "this is a Redis Cluster, and the key is on its node {}. Nothing was run. A preset reaches one node, so \
                 the user can add a preset for that one, or point this one at a proxy for the cluster",
                    error.details().and_then(|details| details.split(' ').nth(1)).unwrap_or("?")
                )
            }
            Ok(Value::ServerError(error)) => bail!("{} {}", error.code(), error.details().unwrap_or_default()),
            Ok(reply) => Ok(reply),
            Err(_) if self.bytes_read.load(Ordering::Relaxed) >= READ_CAP => {
                bail!("the command ran, and its reply is over the limit of {RESPONSE_BYTES} bytes")
            }
            Err(error) => Err(connection_failed(error)),
        }
    }
}

fn explain_login(error: RedisError) -> anyhow::Error {
    match error.kind() {
        ErrorKind::AuthenticationFailed => login_refused(error),
        _ => tls::connection_failure(error.to_string(), &error).into(),
    }
}

/// These are all the kinds of reply in RESP2.
fn as_json(value: Value) -> Json {
    match value {
        Value::Int(number) => value::integer(number.into()),
        Value::BulkString(bytes) => std::str::from_utf8(&bytes).map_or_else(|_| value::base64(&bytes), Json::of),
        Value::Array(items) => Json::array(items.into_iter().map(as_json)),
        Value::SimpleString(text) => Json::of(&text),
        Value::Okay => Json::of("OK"),
        Value::ServerError(error) => Json::object([("error", Json::of(&error.to_string()))]),
        _ => Json::of(&()),
    }
}

#[cfg(test)]
mod tests {
    use protocol::failure::{Code, Failure};

    use super::*;

    #[test]
    fn a_reply_becomes_json() {
        for (reply, json) in [
            (&b"+OK\r\n"[..], r#""OK""#),
            (b"$-1\r\n", "null"),
            (b":9007199254740993\r\n", r#""9007199254740993""#),
            (b"$2\r\n\xff\xfe\r\n", r#""//4=""#),
            (b"*2\r\n:1\r\n*1\r\n$1\r\na\r\n", r#"[1,["a"]]"#),
        ] {
            assert_eq!(as_json(redis::parse_redis_value(reply).unwrap()).text(), json);
        }
    }

    #[test]
    fn a_refused_login_is_known_by_its_kind() {
        for (kind, code) in [(ErrorKind::AuthenticationFailed, Code::LoginFailed), (ErrorKind::Io, Code::Fault)] {
            assert_eq!(Failure::from(explain_login((kind, "WRONGPASS").into())).code, code);
        }
    }
}
