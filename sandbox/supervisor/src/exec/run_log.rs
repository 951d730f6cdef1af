//! `exec`'s own session with the vault, for the sandbox's rows in the audit log and for questions about hosts.
//!
//! The command has no way to this session, so it can write no such row.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, Once, mpsc as blocking_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use client::{Event, Session, Vault};
use protocol::failure::Failure;
use protocol::limits::CALLS_IN_FLIGHT;
use protocol::message::Progress;
use protocol::operation::Operation;
use protocol::sandbox_call::{SandboxCall, SandboxEvent};
use protocol::verdict::{Origin, Verdict};
use tokio::sync::{Semaphore, SetOnce, mpsc};

use crate::output::warn;

/// Each kind has a limit of its own, so that a flood of connections cannot keep a planted file off the record.
pub const MOST_ROWS_OF_A_KIND: usize = 10_000;
/// Longer than the vault waits for a keychain.
const TIME_TO_FLUSH: Duration = Duration::from_secs(30);
/// So that a flood of rows cannot make the last ones get lost.
const TIME_FOR_A_ROW: Duration = Duration::from_millis(20);

/// Any thread may use it.
#[derive(Clone)]
pub struct RunLog(Arc<Shared>);

/// Dropping it waits until all is on record, and ends the session. A vault of our own cannot finish before that.
pub struct RunLogWriter {
    log: RunLog,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    /// How the log and prompts name the run.
    client: String,
    jobs: mpsc::UnboundedSender<Job>,
    rows_by_kind: Mutex<HashMap<&'static str, usize>>,
    /// Set once the vault has greeted. `None` if it ended instead.
    vault: SetOnce<Option<Arc<Vault>>>,
    calls: Semaphore,
    closed: SetOnce<()>,
    warned: Once,
}

enum Job {
    Call(SandboxCall),
    /// Reports that all earlier jobs are done.
    Flush(blocking_channel::Sender<()>),
}

impl RunLog {
    /// Returns at once. `session` is the socket of a session that may make sandbox calls.
    pub fn start(session: UnixStream, client: String) -> Result<(Self, RunLogWriter)> {
        let (jobs, queue) = mpsc::unbounded_channel();
        let log = Self(Arc::new(Shared {
            client,
            jobs,
            rows_by_kind: Mutex::default(),
            vault: SetOnce::new(),
            calls: Semaphore::new(CALLS_IN_FLIGHT / 2),
            closed: SetOnce::new(),
            warned: Once::new(),
        }));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let writing = log.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = async { tokio::join!(writing.keep_session(session), writing.work_off(queue)) } => {}
                    _ = writing.0.closed.wait() => {}
                }
            });
        })?;
        Ok((log.clone(), RunLogWriter { log, thread: Some(thread) }))
    }

    /// Queues a row, and never waits. Rows keep their order.
    pub fn record(&self, event: SandboxEvent) {
        let mut rows_by_kind = self.rows_by_kind();
        let rows = rows_by_kind.entry(event.kind()).or_default();
        let event = match *rows {
            ..MOST_ROWS_OF_A_KIND => event,
            MOST_ROWS_OF_A_KIND => SandboxEvent::LimitReached { kind: event.kind().to_owned() },
            _ => return,
        };
        *rows += 1;
        let _ = self.0.jobs.send(Job::Call(SandboxCall::Record(event)));
    }

    /// Blocks until every row that was queued before is on record.
    pub fn flush(&self) {
        let rows: usize = self.rows_by_kind().values().sum();
        let time_limit = TIME_TO_FLUSH + TIME_FOR_A_ROW * rows as u32;
        let (done, flushed) = blocking_channel::channel();
        if self.0.jobs.send(Job::Flush(done)).is_ok() && flushed.recv_timeout(time_limit).is_err() {
            self.warn_of_lost_rows("the vault does not answer");
        }
    }

    /// Blocks until a vault of our own has ended the door's sessions. Tell it first that no more will come.
    pub(super) fn await_callers(&self) {
        let _ = self.0.jobs.send(Job::Call(SandboxCall::AwaitCallers));
        self.flush();
    }

    /// Makes one call, beside the queue of rows. It may be awaited on any runtime.
    pub(super) async fn call(&self, call: SandboxCall, report: impl Fn(Progress)) -> Result<(), Failure> {
        let has_ended = || Failure::fault("the vault has ended");
        let vault = self.0.vault.wait().await.as_ref().ok_or_else(has_ended)?;
        let _in_flight = self.0.calls.acquire().await;
        let origin = Origin::client(self.0.client.clone());
        let mut exchange = vault.call(Verdict::Approved(Operation::Sandbox(call)), origin);
        loop {
            match exchange.next().await.ok_or_else(has_ended)? {
                Event::Reply(reply) => return reply.map(drop),
                Event::Progress(progress) => report(progress),
                Event::Payload(_) | Event::CaughtUp => {}
            }
        }
    }

    async fn keep_session(&self, socket: UnixStream) {
        let session = match channel::open(socket) {
            Ok((sender, frames)) => Session::greeted(sender, frames).await.ok().flatten(),
            Err(_) => None,
        };
        let _ = self.0.vault.set(session.as_ref().map(|session| session.vault.clone()));
        if let Some(session) = session {
            session.deliver().await;
        }
    }

    async fn work_off(&self, mut queue: mpsc::UnboundedReceiver<Job>) {
        while let Some(job) = queue.recv().await {
            match job {
                Job::Call(call) => {
                    let is_row = matches!(call, SandboxCall::Record(_));
                    if let Err(failure) = self.call(call, drop).await
                        && is_row
                    {
                        self.warn_of_lost_rows(&failure.reason);
                    }
                }
                Job::Flush(done) => drop(done.send(())),
            }
        }
    }

    fn rows_by_kind(&self) -> MutexGuard<'_, HashMap<&'static str, usize>> {
        self.0.rows_by_kind.lock().expect("a panic ends the process")
    }

    fn warn_of_lost_rows(&self, reason: &str) {
        self.0.warned.call_once(|| warn(format!("the audit log lacks some of this run's hosts and files: {reason}")));
    }
}

impl Drop for RunLogWriter {
    fn drop(&mut self) {
        self.log.flush();
        // The thread's runtime holds the socket, and closes it as it ends.
        let _ = self.log.0.closed.set(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
