//! A local server's three standard streams.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use protocol::mcp::FromServer;
use redact::{Fill, Redactor, Secret, StreamRedactor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use zeroize::Zeroizing;

use super::lines::Lines;
use super::link::{Line, LocalProcess, ServerLink, ToClient};
use crate::cache::locked;

const BUFFER_BYTES: usize = 64 << 10;
const LARGEST_PIPE_BYTES: u64 = 1 << 20;
/// Ends a line of which a slow server had read only a part when its call was ended, as the lock does. No JSON ends like this.
const INVALID_LINE_END: &[u8] = b"!\n";
/// More than this would fill the client's log, and is read and dropped.
const MOST_ERROR_BYTES: usize = 64 << 20;

/// The keys that the server was started with, and those that its session's calls have read for redaction.
#[derive(Clone)]
struct Keys {
    own: Redactor,
    newest: Arc<Mutex<Redactor>>,
}

impl Keys {
    fn redactor(&self) -> Redactor {
        let mut redactor = locked(&self.newest).clone();
        redactor.extend(&self.own);
        redactor
    }
}

/// `descriptors` are the server's standard input, output and error, and a socket that the supervisor shuts when the
/// server has exited. `values` are the keys that it was started with.
pub(crate) fn attach(link: &mut ServerLink, descriptors: Vec<OwnedFd>, values: &[Zeroizing<String>]) -> Result<()> {
    let [input, output, errors, supervisor] = descriptors.try_into().ok().context("a local server has four streams")?;
    let mut keys = Keys { own: Redactor::default(), newest: link.newest_keys.clone() };
    for value in values {
        keys.own.add(Arc::new(Secret::new(value.as_str().into())));
    }
    let supervisor = std::os::unix::net::UnixStream::from(supervisor);
    supervisor.set_nonblocking(true)?;
    let exit = UnixStream::from_std(supervisor.try_clone()?)?;
    let (lines, queued) = mpsc::channel(1);
    tokio::spawn(write_lines(pipe::Sender::from_owned_fd(input)?, queued));
    tokio::spawn(read_lines(pipe::Receiver::from_owned_fd(output)?, exit, keys.clone(), link.to_client.clone()));
    let passing_errors = tokio::task::spawn_blocking(move || pass_on_errors(errors.into(), keys));
    link.local = Some(LocalProcess { input: lines, supervisor, passing_errors });
    Ok(())
}

pub(super) async fn send(link: &ServerLink, text: &str) -> Result<()> {
    const ENDED: &str =
        "the server has ended, so nothing was sent. Its standard error may say why. Restart it in the client";
    let local = link.local.as_ref().context("the server has changed since it was started. Restart it in the client")?;
    let (written, was_written) = oneshot::channel();
    local.input.send(Line { text: format!("{text}\n"), written }).await.ok().context(ENDED)?;
    was_written.await.ok().context(ENDED)
}

/// Runs as a task of its own, so that a call which is cancelled never leaves a line open.
async fn write_lines(mut input: pipe::Sender, mut lines: mpsc::Receiver<Line>) -> Result<()> {
    while let Some(Line { text, mut written }) = lines.recv().await {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            tokio::select! {
                biased;
                () = written.closed() => break,
                length = input.write(rest) => rest = &rest[length?..],
            }
        }
        if rest.is_empty() {
            let _ = written.send(());
        } else if rest.len() < text.len() {
            input.write_all(INVALID_LINE_END).await?;
        }
    }
    Ok(())
}

/// Reads until the server closes its output or exits. A helper that the server has started may keep the output open after that.
async fn read_lines(mut output: pipe::Receiver, mut exit: UnixStream, keys: Keys, to_client: Arc<ToClient>) {
    let mut lines = Lines::default();
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = tokio::select! {
            biased;
            _ = exit.read_u8() => break,
            length = output.read(&mut buffer) => length.unwrap_or(0),
        };
        if length == 0 {
            break;
        }
        for line in lines.push(&buffer[..length], &keys.redactor()) {
            to_client.send(line).await;
        }
    }
    for line in lines.push(&left_in(output), &keys.redactor()) {
        to_client.send(line).await;
    }
    to_client.send(FromServer::Ended).await;
}

/// What was written before the exit. Reading it does not wait for more.
fn left_in(output: pipe::Receiver) -> Vec<u8> {
    let mut left = Vec::new();
    if let Ok(output) = output.into_nonblocking_fd() {
        let _ = File::from(output).take(LARGEST_PIPE_BYTES).read_to_end(&mut left);
    }
    left
}

/// Runs on a thread, since the client may not be reading our own standard error.
fn pass_on_errors(mut errors: File, keys: Keys) {
    let mut redactor = StreamRedactor::new(keys.redactor(), Fill::Mark);
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut passed = 0;
    while let Ok(length @ 1..) = errors.read(&mut buffer) {
        passed += length;
        if passed > MOST_ERROR_BYTES {
            let _ = writeln!(
                std::io::stderr(),
                "\nmcp-warden: the server floods its standard error, and the rest is dropped"
            );
            let _ = std::io::copy(&mut errors, &mut std::io::sink());
            return;
        }
        redactor.use_redactor(keys.redactor());
        redactor.push(&buffer[..length]);
        let _ = std::io::stderr().write_all(redactor.release().as_bytes());
    }
    let _ = std::io::stderr().write_all(redactor.finish().as_bytes());
}
