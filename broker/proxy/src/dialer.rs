//! Getting connections that carry no key. `exec` makes them, since the broker cannot.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use channel::{Receiver, Sender};
use http::StatusCode;
use protocol::exec::{Dial, Endpoint, FromProxy, Route, ToProxy};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use crate::answer::Rejection;

/// Descriptors that no connection without a key may take, so that the proxy still accepts requests with a key.
const RESERVED_DESCRIPTORS: usize = 192;
const MOST_CONNECTIONS: usize = 1 << 20;
const TIME_TO_MAKE_ROOM: Duration = Duration::from_secs(1);

type Dialed = Result<(TcpStream, Route)>;

pub struct Dialer {
    exec: Sender<FromProxy>,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Dialed>>>,
    room: Arc<Semaphore>,
    pressure: Pressure,
}

pub struct Connected {
    pub stream: TcpStream,
    pub route: Route,
    /// To be kept for as long as the stream is open.
    pub permit: OwnedSemaphorePermit,
}

/// Tells connections that are hardly needed any more that a new one lacks room.
#[derive(Clone, Default)]
pub struct Pressure(watch::Sender<()>);

impl Pressure {
    pub async fn rises(&self) {
        let _ = self.0.subscribe().changed().await;
    }
}

/// Dropping it before the answer has `exec` give the connection up.
struct Dialing<'a> {
    dialer: &'a Dialer,
    id: u64,
}

impl Drop for Dialing<'_> {
    fn drop(&mut self) {
        if self.dialer.waiting().remove(&self.id).is_some() {
            let _ = self.dialer.exec.send(&FromProxy::Cancel { id: self.id });
        }
    }
}

impl Dialer {
    pub fn new(exec: Sender<FromProxy>, descriptor_limit: usize) -> Self {
        // Each has the program's own connection beside it.
        let most = (descriptor_limit - RESERVED_DESCRIPTORS.min(descriptor_limit / 2)) / 2;
        Self {
            exec,
            next_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            room: Arc::new(Semaphore::new(most.min(MOST_CONNECTIONS))),
            pressure: Pressure::default(),
        }
    }

    pub async fn dial(&self, to: &Endpoint) -> Result<Connected, Rejection> {
        let permit = self.find_room().await.ok_or_else(|| {
            let reason = "too many connections are open. Close some, or raise `ulimit -n` before `exec` starts";
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, reason)
        })?;
        let (stream, route) = self.ask_exec(to).await.map_err(|error| Rejection::unreachable_host(to, &error))?;
        Ok(Connected { stream, route, permit })
    }

    pub fn pressure(&self) -> Pressure {
        self.pressure.clone()
    }

    async fn find_room(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.room.clone().try_acquire_owned() {
            return Some(permit);
        }
        self.pressure.0.send(()).ok()?;
        tokio::time::timeout(TIME_TO_MAKE_ROOM, self.room.clone().acquire_owned()).await.ok()?.ok()
    }

    async fn ask_exec(&self, to: &Endpoint) -> Dialed {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.exec.send(&FromProxy::Dial(Dial { id, to: to.clone() })).ok().context("the host's name is too long")?;
        let (answer, answered) = oneshot::channel();
        self.waiting().insert(id, answer);
        let _dialing = Dialing { dialer: self, id };
        answered.await?
    }

    /// Hands each connection to whoever asked for it, until `exec` ends.
    pub async fn deliver(&self, mut exec: Receiver<ToProxy>, connections: UnixStream) -> Result<()> {
        while let Some(ToProxy::Dialed { id, result }) = exec.receive().await? {
            let dialed = result.map_err(anyhow::Error::msg).and_then(|route| Ok((take_next(&connections)?, route)));
            if let Some(answer) = self.waiting().remove(&id) {
                let _ = answer.send(dialed);
            }
        }
        Ok(())
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Dialed>>> {
        self.waiting.lock().expect("a panic ends the process")
    }
}

/// It was sent before its frame, so this never waits.
fn take_next(connections: &UnixStream) -> Result<TcpStream> {
    let descriptor = sandbox::descriptors::receive_with_byte(connections)?.1.pop();
    Ok(TcpStream::from_std(descriptor.context("too many connections are open")?.into())?)
}
