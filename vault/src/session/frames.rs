//! Reading one broker's frames, with a task for each of its calls. A broker that breaks the protocol is cut off.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Result, ensure};
use channel::{Receiver, Sender};
use protocol::limits::{BYTES_IN_FLIGHT, CALLS_IN_FLIGHT, NAME_BYTES, NOTE_BYTES};
use protocol::mcp::Ending;
use protocol::message::{Call, Hello, Offer, RefusalNote, Reply, ToBroker, ToVault};
use protocol::operation::{Action, Operation};
use redact::Redacted;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};

use crate::audit::header::AuditHeader;
use crate::gate::permit::Gate;
use crate::process::vault::Vault;
use crate::session::calls::{self, Failed};
use crate::session::state::{Caller, Session};
use crate::session::streams::{self, BodySender};

enum Answer {
    Reply(Result<Redacted, Failed>),
    /// The broker asked for them, or has judged a call by outdated ones.
    CurrentRules,
}

struct Connection {
    session: Arc<Session>,
    broker: Sender<ToBroker>,
    tasks: JoinSet<()>,
    /// By the broker's ids.
    running: HashMap<u64, AbortHandle>,
    /// Of those that are programs' calls.
    inlets: HashMap<u64, BodySender>,
    /// A flood of large calls holds up its own session, and fills no memory.
    call_bytes: Arc<Semaphore>,
}

/// Serves until the broker ends, breaks the protocol, or `told_to_end` completes. Every call is then on record.
pub(crate) async fn serve(
    vault: &Arc<Vault>,
    caller: Caller,
    socket: UnixStream,
    told_to_end: impl Future<Output = ()>,
) -> Result<()> {
    serve_session(Session::open(vault, caller), channel::open(socket)?, told_to_end).await
}

pub(crate) async fn serve_session(
    session: Arc<Session>,
    (broker, frames): (Sender<ToBroker>, Receiver<ToVault>),
    told_to_end: impl Future<Output = ()>,
) -> Result<()> {
    let vault = &session.vault;
    let mut offers = vault.presets.offer.subscribe();
    let offer = offers.borrow_and_update().clone();
    broker.send(&ToBroker::Hello(Hello { offer, allow_missing_seccomp: vault.catalog().allow_missing_seccomp }))?;
    let telling_changes = tell_changes(offers, broker.clone());

    let mut connection = Connection {
        session,
        broker,
        tasks: JoinSet::new(),
        running: HashMap::new(),
        inlets: HashMap::new(),
        call_bytes: Arc::new(Semaphore::new(BYTES_IN_FLIGHT)),
    };
    let ended = tokio::select! {
        ended = connection.read(frames) => ended,
        ended = telling_changes => ended,
        () = told_to_end => Ok(()),
    };
    connection.close().await;
    ended
}

async fn tell_changes(mut offers: watch::Receiver<Offer>, broker: Sender<ToBroker>) -> Result<()> {
    loop {
        offers.changed().await?;
        let offer = offers.borrow_and_update().clone();
        broker.send(&ToBroker::Offer(offer))?.wait().await;
    }
}

impl Connection {
    async fn read(&mut self, mut frames: Receiver<ToVault>) -> Result<()> {
        while let Some(frame) = frames.receive().await? {
            match frame {
                ToVault::Call(call) => self.start_call(*call, frames.last_length()).await?,
                ToVault::Refused(note) => self.start_note(*note, frames.last_length()).await?,
                ToVault::CatchUp { id } => self.start_catching_up(id, frames.last_length()).await?,
                ToVault::Cancel { id } => {
                    if let Some(task) = self.running.remove(&id) {
                        task.abort();
                    }
                }
                // Either may cross the end of its call.
                ToVault::Chunk { id, length } => {
                    let chunk = frames.receive_chunk(length).await?;
                    self.inlets.get(&id).map_or(Ok(()), |inlet| inlet.take_chunk(chunk))?;
                }
                ToVault::More { id } => self.inlets.get(&id).map_or(Ok(()), BodySender::make_room)?,
                ToVault::RequestEnded { call, id, ending } => self.end_request(call, &id, ending),
                ToVault::InputEnded => self.session.approvals.nobody_waits_any_more(),
            }
            // A service's other sessions get their turn between frames.
            if self.session.caller.uid.is_some() {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn start_call(&mut self, call: Call, bytes: usize) -> Result<()> {
        let held = self.admit(call.id, &call.client, bytes).await?;
        let gate = self.gate(call.id, AuditHeader::of_call(&self.session.vault, &call));
        let is_program = matches!(call.operation, Operation::Use { action: Action::ProxiedHttp(_), .. });
        let (streams, inlet) = is_program.then(|| streams::open(call.id, self.broker.clone())).unzip();
        self.inlets.extend(inlet.map(|inlet| (call.id, inlet)));
        self.spawn(call.id, held, async move { Answer::Reply(calls::answer_call(gate, call, streams).await) });
        Ok(())
    }

    async fn start_note(&mut self, note: RefusalNote, bytes: usize) -> Result<()> {
        ensure!(bytes <= NOTE_BYTES, "the broker sent an overlong note");
        let held = self.admit(note.id, &note.client, bytes).await?;
        let gate = self.gate(note.id, AuditHeader::of_note(&self.session.vault, &note));
        self.spawn(note.id, held, async move {
            match calls::answer_note(gate, note).await {
                Some(failed) => Answer::Reply(Err(failed)),
                None => Answer::CurrentRules,
            }
        });
        Ok(())
    }

    async fn start_catching_up(&mut self, id: u64, bytes: usize) -> Result<()> {
        let held = self.admit(id, "", bytes).await?;
        let vault = self.session.vault.clone();
        self.spawn(id, held, async move {
            vault.follow_the_log().await;
            Answer::CurrentRules
        });
        Ok(())
    }

    /// A request that has not been sent yet never will be.
    fn end_request(&mut self, call: u64, id: &str, ending: Ending) {
        let was_sent = self.session.server.get().is_some_and(|server| server.link.end_request(id, ending));
        if !was_sent && let Some(task) = self.running.remove(&call) {
            task.abort();
            let result = Redacted::object([("error", Some(Redacted::clean_text(ending.cause())))]).into_raw();
            let _ = self
                .broker
                .send(&ToBroker::Reply { id: call, reply: Reply { is_error: true, is_fault: true, result } });
        }
    }

    async fn admit(&mut self, id: u64, client: &str, bytes: usize) -> Result<OwnedSemaphorePermit> {
        while self.tasks.try_join_next().is_some() {}
        self.running.retain(|_, task| !task.is_finished());
        self.inlets.retain(|id, _| self.running.contains_key(id));
        ensure!(self.running.len() < 2 * CALLS_IN_FLIGHT, "the broker has too many calls in flight");
        ensure!(!self.running.contains_key(&id), "the broker used a call's id twice");
        ensure!(client.len() <= NAME_BYTES, "the broker sent an overlong name");
        Ok(self.call_bytes.clone().acquire_many_owned(bytes.try_into()?).await?)
    }

    /// Made before the call's task, so that a call that is cancelled before it starts is recorded too.
    fn gate(&self, id: u64, header: AuditHeader) -> Gate {
        let broker = self.broker.clone();
        Gate::new(&self.session, header, move |progress| drop(broker.send(&ToBroker::Progress { id, progress })))
    }

    fn spawn(&mut self, id: u64, held: OwnedSemaphorePermit, answer: impl Future<Output = Answer> + Send + 'static) {
        let session = self.session.clone();
        let broker = self.broker.clone();
        let task = self.tasks.spawn(async move {
            match answer.await {
                Answer::Reply(answer) => reply(&session, &broker, id, answer).await,
                Answer::CurrentRules => {
                    let offer = session.vault.presets.offer.borrow().clone();
                    if let Ok(written) = broker.send(&ToBroker::Current { id, offer }) {
                        written.wait().await;
                    }
                }
            }
            drop(held);
        });
        self.running.insert(id, task);
    }

    async fn close(mut self) {
        // Each call's row gets its outcome as its task is dropped.
        self.tasks.shutdown().await;
        self.session.approvals.close_all().await;
        if let Some(desk) = &self.session.caller.desk {
            desk.hang_up();
        }
    }
}

async fn reply(session: &Session, broker: &Sender<ToBroker>, id: u64, answer: Result<Redacted, Failed>) {
    let is_error = answer.is_err();
    let is_fault = answer.as_ref().is_err_and(|failed| failed.is_fault);
    let result = answer.unwrap_or_else(|failed| Redacted::object([("error", Some(failed.message))]));
    let _unwritten = session.reply_memory.unwritten(result.size());
    let written = broker.send(&ToBroker::Reply { id, reply: Reply { is_error, is_fault, result: result.into_raw() } });
    written.expect("a result is smaller than a frame").wait().await;
}
