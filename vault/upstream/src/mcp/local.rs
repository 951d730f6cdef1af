//! A local server's three standard streams.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::{Context, Result};
use protocol::limits::MESSAGE_BYTES;
use protocol::mcp::FromServer;
use redact::{Fill, Redactor, Secret, StreamRedactor};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use zeroize::Zeroizing;

use super::link::{Line, Listener, ServerLink, redacted};

const BUFFER_BYTES: usize = 64 << 10;
/// For a call that ends, by the lock for one, when a slow server has read only a part. No JSON ends like this.
const SPOILED_LINE_END: &[u8] = b"!\n";
/// More than this would fill the client's log, and is read and dropped.
const MOST_ERROR_BYTES: usize = 64 << 20;

/// Standard input, output and error, and the keys that the server was started with.
pub struct LocalServer {
    streams: [OwnedFd; 3],
    keys: Redactor,
}

impl LocalServer {
    pub fn new(streams: [OwnedFd; 3], values: &[Zeroizing<String>]) -> Self {
        let mut keys = Redactor::default();
        for value in values {
            keys.add(Arc::new(Secret::new(value.as_str().into())));
        }
        Self { streams, keys }
    }

    /// The server's input closes when the link is dropped. The task ends with its standard error.
    pub fn connect(self, listener: Arc<dyn Listener>) -> Result<(ServerLink, JoinHandle<()>)> {
        let Self { streams: [input, output, errors], keys } = self;
        let (lines, queued) = mpsc::channel(1);
        tokio::spawn(write_lines(pipe::Sender::from_owned_fd(input)?, queued));
        tokio::spawn(read_lines(pipe::Receiver::from_owned_fd(output)?, keys.clone(), listener.clone()));
        let passing_errors = tokio::task::spawn_blocking(move || pass_on_errors(errors.into(), keys));
        let mut link = ServerLink::remote(listener);
        link.input = Some(lines);
        Ok((link, passing_errors))
    }
}

pub(super) async fn send(link: &ServerLink, text: &str) -> Result<()> {
    const ENDED: &str =
        "the server has ended, so nothing was sent. Its standard error may say why. Restart it in the client";
    let input = link.input.as_ref().context("the server has changed since it was started. Restart it in the client")?;
    let (written, was_written) = oneshot::channel();
    input.send(Line { text: format!("{text}\n"), written }).await.ok().context(ENDED)?;
    was_written.await.ok().context(ENDED)
}

/// A task of its own, so that a call which is cancelled never leaves a line open.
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
            input.write_all(SPOILED_LINE_END).await?;
        }
    }
    Ok(())
}

async fn read_lines(output: pipe::Receiver, keys: Redactor, listener: Arc<dyn Listener>) {
    let mut output = BufReader::with_capacity(BUFFER_BYTES, output);
    let mut is_in_long_line = false;
    loop {
        let mut line = Vec::new();
        let _ = (&mut output).take(MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await;
        let is_whole = line.ends_with(b"\n");
        // A last line that has no end may stop in the middle of a key.
        if !is_whole && line.len() < MESSAGE_BYTES {
            return listener.hear(FromServer::Ended).await;
        }
        match (is_in_long_line, is_whole) {
            (false, true) => listener.hear(redacted(&line, &keys)).await,
            (false, false) => listener.hear(FromServer::TooLong).await,
            (true, _) => {}
        }
        is_in_long_line = !is_whole;
    }
}

/// On a thread, since the client may not be reading our own standard error.
fn pass_on_errors(mut errors: File, keys: Redactor) {
    let mut redactor = StreamRedactor::new(keys, Fill::Mark);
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
        redactor.push(&buffer[..length]);
        let _ = std::io::stderr().write_all(redactor.release().as_bytes());
    }
    let _ = std::io::stderr().write_all(redactor.finish().as_bytes());
}
