//! sqlx can only dial for itself, and then trusts the system's authorities. So it is given a Unix socket that takes one
//! connection, ours, and its bytes are passed on over a connection that we have made.

use std::path::Path;

use anyhow::{Context, Result};
use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::errors::explain_login;
use super::parameters::{self, ParameterType};
use super::tls_login;
use crate::db::errors::connection_closed;
use crate::db::job::Job;
use crate::ssh::connection::Stream;

const BUFFER_BYTES: usize = 32 << 10;

/// Dropping the relay closes the connection to the server.
pub struct Relay {
    describe_requests: mpsc::Sender<DescribeRequest>,
    _copying: JoinSet<Result<()>>,
}

/// Asks for the types of a statement's parameters.
struct DescribeRequest {
    statement: String,
    types: oneshot::Sender<Option<Vec<ParameterType>>>,
}

impl Relay {
    pub async fn connect(job: &Job<'_>, options: MySqlConnectOptions) -> Result<(Self, MySqlConnection)> {
        let mut server = job.dial().await?;
        let directory = tempfile::Builder::new().prefix("tunnel-").tempdir_in(job.call.scratch_directory)?;
        // The path is relative to the vault's working directory, since an absolute path could be too long.
        let socket = Path::new(directory.path().file_name().unwrap_or_default()).join("mysql");
        let listener = UnixListener::bind(&socket)?;
        let relaying = async {
            let mut driver = accept_our_own(&listener).await?;
            if job.destination.tls {
                server = tls_login::run(job, &mut driver, server).await?;
            }
            let (describe_requests, requests) = mpsc::channel(1);
            let mut copying = JoinSet::new();
            copying.spawn(copy_both_ways(driver, server, requests));
            Ok(Self { describe_requests, _copying: copying })
        };
        let connecting = async { options.socket(socket).connect().await.map_err(explain_login) };
        tokio::try_join!(relaying, connecting)
    }

    /// May be called only while sqlx awaits no reply. `None` if the server cannot prepare the statement.
    pub async fn parameter_types(&self, statement: &str) -> Result<Option<Vec<ParameterType>>> {
        let (types, received_types) = oneshot::channel();
        let _closed = self.describe_requests.send(DescribeRequest { statement: statement.to_owned(), types }).await;
        received_types.await.map_err(|_| connection_closed())
    }
}

async fn accept_our_own(listener: &UnixListener) -> Result<UnixStream> {
    loop {
        let (stream, _) = listener.accept().await.context("cannot accept the driver's connection")?;
        if stream.peer_cred().is_ok_and(|peer| peer.pid() == Some(std::process::id() as i32)) {
            return Ok(stream);
        }
    }
}

async fn copy_both_ways(
    mut driver: UnixStream,
    mut server: Box<dyn Stream>,
    mut requests: mpsc::Receiver<DescribeRequest>,
) -> Result<()> {
    let (mut request, mut reply) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    loop {
        tokio::select! {
            // What sqlx has written goes before a request for types that was made after it.
            biased;
            length = driver.read(&mut request) => {
                let length @ 1.. = length? else { return Ok(()) };
                server.write_all(&request[..length]).await?;
                server.flush().await?;
            }
            length = server.read(&mut reply) => {
                let length @ 1.. = length? else { return Ok(()) };
                driver.write_all(&reply[..length]).await?;
            }
            Some(DescribeRequest { statement, types }) = requests.recv() => {
                let _cancelled = types.send(parameters::describe(&mut server, &statement).await?);
            }
        }
    }
}
