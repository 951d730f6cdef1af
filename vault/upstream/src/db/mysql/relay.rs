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

/// Dropping it closes the connection to the server.
pub struct Relay {
    questions: mpsc::Sender<Question>,
    _passing: JoinSet<Result<()>>,
}

/// Asks for the types of a statement's parameters.
struct Question {
    statement: String,
    answer: oneshot::Sender<Option<Vec<ParameterType>>>,
}

impl Relay {
    pub async fn connect(job: &Job<'_>, options: MySqlConnectOptions) -> Result<(Self, MySqlConnection)> {
        let mut server = job.dial().await?;
        let directory = tempfile::Builder::new().prefix("tunnel-").tempdir_in(job.call.scratch_directory)?;
        // From the vault's working directory: a socket's whole path could be too long.
        let socket = Path::new(directory.path().file_name().unwrap_or_default()).join("mysql");
        let listener = UnixListener::bind(&socket)?;
        let relaying = async {
            let mut driver = accept_our_own(&listener).await?;
            if job.destination.tls {
                server = tls_login::run(job, &mut driver, server).await?;
            }
            let (questions, asked) = mpsc::channel(1);
            let mut passing = JoinSet::new();
            passing.spawn(pass_on(driver, server, asked));
            Ok(Self { questions, _passing: passing })
        };
        let connecting = async { options.socket(socket).connect().await.map_err(explain_login) };
        tokio::try_join!(relaying, connecting)
    }

    /// Only while sqlx awaits no reply. `None` if the server cannot prepare the statement.
    pub async fn parameter_types(&self, statement: &str) -> Result<Option<Vec<ParameterType>>> {
        let (answer, answered) = oneshot::channel();
        let _closed = self.questions.send(Question { statement: statement.to_owned(), answer }).await;
        answered.await.map_err(|_| connection_closed())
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

async fn pass_on(
    mut driver: UnixStream,
    mut server: Box<dyn Stream>,
    mut asked: mpsc::Receiver<Question>,
) -> Result<()> {
    let (mut request, mut reply) = (vec![0; BUFFER_BYTES], vec![0; BUFFER_BYTES]);
    loop {
        tokio::select! {
            // What sqlx has written goes before a question that was asked after it.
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
            Some(Question { statement, answer }) = asked.recv() => {
                let _cancelled = answer.send(parameters::describe(&mut server, &statement).await?);
            }
        }
    }
}
