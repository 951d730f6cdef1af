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
use protocol::failure::{Code, Failure};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch};

use crate::response::Rejection;

/// Descriptors that no connection without a key may take, so that the proxy still accepts requests with a key.
const RESERVED_DESCRIPTORS: usize = 192;
const MOST_CONNECTIONS: usize = 1 << 20;
const WAIT_FOR_DESCRIPTOR: Duration = Duration::from_secs(1);

type Dialed = Result<(TcpStream, Route)>;

pub struct Dialer {
    exec: Sender<FromProxy>,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Dialed>>>,
    permits: Arc<Semaphore>,
    pressure: Pressure,
}

pub struct Connected {
    pub stream: TcpStream,
    pub route: Route,
    /// The permit must be kept for as long as the stream is open.
    pub permit: OwnedSemaphorePermit,
}

/// Tells half-closed tunnels that a new connection lacks a descriptor.
#[derive(Clone, Default)]
pub struct Pressure(watch::Sender<()>);

impl Pressure {
    pub async fn rises(&self) {
        let _ = self.0.subscribe().changed().await;
    }
}

/// A dial in progress. If it is dropped before `exec` has replied, `exec` gives the connection up.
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
        // Each outgoing connection takes two descriptors: its own, and that of the program's connection.
        let most = (descriptor_limit - RESERVED_DESCRIPTORS.min(descriptor_limit / 2)) / 2;
        Self {
            exec,
            next_id: AtomicU64::new(0),
            waiting: Mutex::default(),
            permits: Arc::new(Semaphore::new(most.min(MOST_CONNECTIONS))),
            pressure: Pressure::default(),
        }
    }

    pub async fn dial(&self, to: &Endpoint) -> Result<Connected, Rejection> {
        let permit = self.acquire_permit().await.ok_or_else(|| {
            let reason = "too many connections are open. Close some, or raise `ulimit -n` before `exec` starts";
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, reason)
        })?;
        let (stream, route) = self.ask_exec(to).await.map_err(|error| match error.downcast_ref() {
            Some(Failure { code: Code::Refused, reason, .. }) => Rejection::refused(reason),
            _ => Rejection::unreachable_host(to, &error),
        })?;
        Ok(Connected { stream, route, permit })
    }

    pub fn pressure(&self) -> Pressure {
        self.pressure.clone()
    }

    async fn acquire_permit(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Some(permit);
        }
        self.pressure.0.send(()).ok()?;
        tokio::time::timeout(WAIT_FOR_DESCRIPTOR, self.permits.clone().acquire_owned()).await.ok()?.ok()
    }

    async fn ask_exec(&self, to: &Endpoint) -> Dialed {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.exec.send(&FromProxy::Dial(Dial { id, to: to.clone() })).ok().context("the host's name is too long")?;
        let (sender, receiver) = oneshot::channel();
        self.waiting().insert(id, sender);
        let _dialing = Dialing { dialer: self, id };
        receiver.await?
    }

    /// Hands each connection to whoever asked for it, until `exec` ends.
    pub async fn deliver(&self, mut exec: Receiver<ToProxy>, connections: UnixStream) -> Result<()> {
        while let Some(ToProxy::Dialed { id, result }) = exec.receive().await? {
            let dialed = result.map_err(anyhow::Error::new).and_then(|route| Ok((take_next(&connections)?, route)));
            if let Some(sender) = self.waiting().remove(&id) {
                let _ = sender.send(dialed);
            }
        }
        Ok(())
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<u64, oneshot::Sender<Dialed>>> {
        self.waiting.lock().expect("a panic ends the process")
    }
}

/// `exec` sends a connection's descriptor before the frame that announces it, so this never waits.
fn take_next(connections: &UnixStream) -> Result<TcpStream> {
    let descriptor = sandbox::descriptors::receive_with_byte(connections)?.1.pop();
    Ok(TcpStream::from_std(descriptor.context("too many connections are open")?.into())?)
}
