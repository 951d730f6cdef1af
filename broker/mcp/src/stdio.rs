//! Standard input and output, each on a blocking thread. That serves pipes, sockets, terminals and files alike.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Barrier};

use protocol::limits::MESSAGE_BYTES;
use tokio::sync::{mpsc, oneshot};

const STACK_BYTES: usize = 128 << 10;
const BUFFER_BYTES: usize = 64 << 10;
/// How much of each end of an oversized line is kept, to find its id.
pub const END_BYTES: usize = 1024;

pub enum Line {
    Whole(Vec<u8>),
    TooLong { head: Vec<u8>, tail: Vec<u8> },
}

/// The line without a BOM, a CR or other white space around its message.
pub fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

pub type Input = mpsc::Receiver<Line>;

#[derive(Clone)]
pub struct Output(mpsc::Sender<Job>);

enum Job {
    Write(Vec<u8>),
    Confirm(oneshot::Sender<()>),
}

/// The threads for input and output, which read nothing yet. No thread can start once the system call filter is on.
pub struct PausedStdio {
    input: Input,
    output: Output,
    go: Arc<Barrier>,
}

impl PausedStdio {
    pub fn start(input: impl AsFd, output: impl AsFd) -> io::Result<Self> {
        let stdin = blocking_copy(input)?;
        let stdout = blocking_copy(output)?;
        let (lines, input) = mpsc::channel(1);
        let (output, jobs) = mpsc::channel(2);
        let started = Arc::new(Barrier::new(3));
        let go = Arc::new(Barrier::new(2));

        let reader_started = started.clone();
        let reader_go = go.clone();
        small_thread().spawn(move || {
            reader_started.wait();
            reader_go.wait();
            read_all(stdin, &lines);
        })?;
        let writer_started = started.clone();
        small_thread().spawn(move || {
            writer_started.wait();
            write_all(stdout, jobs);
        })?;
        started.wait();
        Ok(Self { input, output: Output(output), go })
    }

    pub(crate) fn resume(self) -> (Input, Output) {
        self.go.wait();
        (self.input, self.output)
    }
}

impl Output {
    pub async fn write(&self, line: Vec<u8>) {
        let _ = self.0.send(Job::Write(line)).await;
    }

    /// Waits until the queue of lines to write has room.
    pub async fn wait_for_room(&self) {
        let _ = self.0.reserve().await;
    }

    pub fn is_full(&self) -> bool {
        self.0.capacity() == 0
    }

    /// Waits until all earlier lines are written.
    pub async fn flush(&self) {
        let (confirm, confirmed) = oneshot::channel();
        let _ = self.0.send(Job::Confirm(confirm)).await;
        let _ = confirmed.await;
    }

    /// Waits until a write fails, which means that the client has gone.
    pub async fn broken(&self) {
        self.0.closed().await;
    }
}

fn small_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(STACK_BYTES)
}

fn blocking_copy(stream: impl AsFd) -> io::Result<File> {
    sandbox::spawn::make_blocking(&stream)?;
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

fn read_all(stdin: File, lines: &mpsc::Sender<Line>) {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, stdin);
    while let Ok(Some(line)) = read_line(&mut reader) {
        if lines.blocking_send(line).is_err() {
            return;
        }
    }
}

fn write_all(mut stdout: File, mut jobs: mpsc::Receiver<Job>) {
    while let Some(job) = jobs.blocking_recv() {
        match job {
            Job::Write(line) => {
                if stdout.write_all(&line).is_err() {
                    return;
                }
            }
            Job::Confirm(confirm) => {
                let _ = confirm.send(());
            }
        }
    }
}

fn read_line(reader: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut line = Vec::new();
    reader.take(MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)?;
    if line.len() <= MESSAGE_BYTES || line.ends_with(b"\n") {
        return Ok((!line.is_empty()).then_some(Line::Whole(line)));
    }
    let head = line[..END_BYTES].to_vec();
    let mut tail = line[line.len() - END_BYTES..].to_vec();
    drop(line);
    while !tail.ends_with(b"\n") && reader.take(BUFFER_BYTES as u64).read_until(b'\n', &mut tail)? > 0 {
        tail.drain(..tail.len() - END_BYTES);
    }
    Ok(Some(Line::TooLong { head, tail }))
}
