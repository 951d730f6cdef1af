//! One broker's session: its frames, and a task for each of its calls.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail, ensure};
use protocol::limits::CALLS_IN_FLIGHT;
use protocol::message::{Call, Hello, Progress, Reply, ToBroker, ToVault};
use protocol::text::visible;
use sandbox::channel::{Receiver, Sender};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SetOnce};
use tokio::task::{AbortHandle, JoinSet};

use crate::approval::Approvals;
use crate::audit::Lock;
use crate::gate;
use crate::locked;
use crate::notice::{self, Running};
use crate::owner::Desk;
use crate::redact::Redacted;
use crate::room::Room;
use crate::row::Row;
use crate::standing::Vault;
use crate::stop::Stop;
use crate::store::Keys;

const BYTES_IN_FLIGHT: usize = 24 << 20;

pub(crate) struct Session {
    pub vault: Arc<Vault>,
    pub id: String,
    pub caller: Caller,
    pub approvals: Approvals,
    pub input_ended: SetOnce<()>,
    pub room: Room,
    broker: Sender<ToBroker>,
    seen_lock: Mutex<Option<Lock>>,
}

/// Who is at the other end of a service's socket. Both are `None` for a vault's own broker.
#[derive(Default)]
pub(crate) struct Caller {
    pub uid: Option<u32>,
    /// It only ever opens files, and is as little trusted as its broker.
    pub desk: Option<Arc<Desk>>,
}

/// Serves until the broker ends, breaks the protocol, or `told_to_end` completes. Every call is then on record.
pub(crate) async fn serve(
    vault: &Arc<Vault>,
    caller: Caller,
    socket: UnixStream,
    told_to_end: impl Future<Output = ()>,
) -> Result<()> {
    let (broker, frames) = sandbox::channel::open(socket)?;
    let presets = vault.catalog.entries.iter().map(|entry| entry.preset.rules.clone()).collect();
    broker.send(&ToBroker::Hello(Hello { presets, allow_missing_seccomp: vault.catalog.allow_missing_seccomp }))?;
    let session = Arc::new(Session {
        vault: vault.clone(),
        caller,
        id: hex::encode(crate::random::<6>()),
        approvals: Approvals::default(),
        input_ended: SetOnce::new(),
        room: Room::default(),
        broker,
        seen_lock: Mutex::default(),
    });
    let running = Running {
        pid: std::process::id(),
        since: jiff::Timestamp::now(),
        after_record: vault.log.last_record().unwrap_or(0),
    };
    let _posted = notice::post(&vault.home, &session.id, &running).inspect_err(|error| log::warn!("{error:#}"));
    let mut calls = JoinSet::new();
    let ended = tokio::select! {
        ended = session.read_frames(frames, &mut calls) => ended,
        () = told_to_end => Ok(()),
    };
    // Each call's row settles as its task is dropped.
    calls.shutdown().await;
    session.approvals.close_all().await;
    session.caller.desk.iter().for_each(|desk| desk.hang_up());
    ended
}

impl Session {
    async fn read_frames(self: &Arc<Self>, mut frames: Receiver<ToVault>, calls: &mut JoinSet<()>) -> Result<()> {
        let mut running: HashMap<u64, AbortHandle> = HashMap::new();
        let call_bytes = Arc::new(Semaphore::new(BYTES_IN_FLIGHT));
        while let Some(frame) = frames.receive().await? {
            match frame {
                ToVault::Call(call) => {
                    while calls.try_join_next().is_some() {}
                    running.retain(|_, task| !task.is_finished());
                    ensure!(running.len() < 2 * CALLS_IN_FLIGHT, "the broker has too many calls in flight");
                    ensure!(call.client.len() <= protocol::limits::NAME_BYTES, "the broker sent an overlong name");
                    // A flood of large calls holds up its own session, and fills no memory.
                    let held = call_bytes.clone().acquire_many_owned(frames.last_length() as u32).await?;
                    // Made here, so that a call that is cancelled before its task starts is recorded too.
                    let row = Row::new(self, &call);
                    if running.insert(call.id, calls.spawn(self.clone().answer(call, row, held))).is_some() {
                        bail!("the broker used a call's id twice");
                    }
                }
                ToVault::Cancel { id } => running.remove(&id).iter().for_each(AbortHandle::abort),
                ToVault::InputEnded => drop(self.input_ended.set(())),
            }
            // Other sessions get their turn between frames.
            if self.caller.uid.is_some() {
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn answer(self: Arc<Self>, call: Box<Call>, row: Row, _held: OwnedSemaphorePermit) {
        let (is_error, result) = match gate::pass(&self, &call, row).await {
            Ok(result) => (false, result),
            Err(error) => (true, Redacted::object([("error", Some(error))])),
        };
        let _unwritten = self.room.unwritten(result.len());
        let written =
            self.broker.send(&ToBroker::Reply { id: call.id, reply: Reply { is_error, result: result.into_raw() } });
        drop(call);
        written.expect("a result is smaller than a frame").wait().await;
    }

    /// The desk that opens this session's local files.
    pub fn files(&self) -> &Desk {
        self.caller.desk.as_ref().unwrap_or(&self.vault.desk)
    }

    pub fn report(&self, id: u64, progress: Progress) {
        let _ = self.broker.send(&ToBroker::Progress { id, progress });
    }

    /// A server that has seen the lock stays locked.
    pub fn check_lock(&self, keys: Option<&Keys>) -> Result<(), Stop> {
        let mut seen = locked(&self.seen_lock);
        if seen.is_none() {
            *seen = self.vault.log.lock(keys)?;
        }
        let Some(Lock { since, reason }) = &*seen else { return Ok(()) };
        Err(Stop::refused(format!(
            "mcp-warden is locked since {since}: {}. The user must run `mcp-warden unlock`, then restart this server",
            visible(reason)
        )))
    }
}
