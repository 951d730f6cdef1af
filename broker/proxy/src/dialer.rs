//! Getting connections that carry no key. `exec` makes them, since the broker cannot.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use channel::{Receiver, Sender};
use protocol::exec::{Dial, Endpoint, FromProxy, Route, ToProxy};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

type Dialed = Result<(TcpStream, Route)>;

pub struct Dialer {
    exec: Sender<FromProxy>,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Dialed>>>,
}

impl Dialer {
    pub fn new(exec: Sender<FromProxy>) -> Self {
        Self { exec, next_id: AtomicU64::new(0), waiting: Mutex::default() }
    }

    pub async fn dial(&self, to: &Endpoint) -> Dialed {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.exec.send(&FromProxy::Dial(Dial { id, to: to.clone() })).ok().context("the host's name is too long")?;
        let (answer, answered) = oneshot::channel();
        self.waiting().insert(id, answer);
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
