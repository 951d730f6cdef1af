//! Opening the command's servers at the same ports on the machine's loopback. Their bytes are passed on unread.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::sys::socket::AddressFamily;
use protocol::caught::{LOCALHOST, as_dialled};
use protocol::sandbox_call::SandboxEvent;
use sandbox::command::Namespaces;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::AbortHandle;
use tokio::time::sleep;

use super::catcher::socket_inside;
use super::named_ports::NamedPorts;
use super::own_servers::OwnServers;
use crate::exec::run_log::RunLog;
use crate::listener::callers::PAUSE_AFTER_FAILURE;
use crate::output::warn;

const MOST_SERVERS: usize = 64;
const MOST_CONNECTIONS: usize = 1024;
const MOST_WARNINGS: usize = 16;
/// Connections that arrive together share one question to the vault.
const ACCEPTED_AT_ONCE: usize = 64;
/// Below this port only the run's own door listens.
const FIRST_PORT: u16 = 1024;
/// From here on the kernel hands out ports, and a test suite may start thousands of brief servers there. Such a server is
/// put on record at its first visitor, and is warned of only if it lasts.
const FIRST_EPHEMERAL_PORT: u16 = 32768;
const BRIEF: Duration = Duration::from_secs(1);
/// The kernel does not tell when a server stops.
const UPDATE_EVERY: Duration = Duration::from_millis(250);

pub struct DevServers {
    namespaces: Arc<Namespaces>,
    own_servers: Arc<OwnServers>,
    named_ports: Arc<Mutex<NamedPorts>>,
    log: RunLog,
    /// Every port at which the command listens, with the task that has it open outside. One that could not be opened
    /// is not tried again, or a server of the owner's would lose its port as it restarts.
    ports: Mutex<BTreeMap<u16, Option<AbortHandle>>>,
    updating: tokio::sync::Mutex<()>,
    connections: Arc<Semaphore>,
    warned_of: Mutex<BTreeSet<u16>>,
}

impl DevServers {
    pub fn start(
        namespaces: Arc<Namespaces>,
        own_servers: Arc<OwnServers>,
        named_ports: NamedPorts,
        log: RunLog,
    ) -> Arc<Self> {
        let servers = Arc::new(Self {
            namespaces,
            own_servers,
            named_ports: Arc::new(named_ports.into()),
            log,
            ports: Mutex::default(),
            updating: tokio::sync::Mutex::default(),
            connections: Arc::new(Semaphore::new(MOST_CONNECTIONS)),
            warned_of: Mutex::default(),
        });
        let updated = servers.clone();
        tokio::spawn(async move {
            loop {
                sleep(UPDATE_EVERY).await;
                updated.update().await;
            }
        });
        servers
    }

    /// Whether the listener at this port of the machine's loopback is one of ours.
    pub fn is_open(&self, port: u16) -> bool {
        locked(&self.ports).get(&port).is_some_and(is_open)
    }

    /// Opens the ports of new servers, and closes those of servers that have stopped.
    pub async fn update(self: &Arc<Self>) {
        let _updating = self.updating.lock().await;
        let listening: BTreeSet<u16> = self.own_servers.addresses().iter().map(SocketAddr::port).collect();
        for (_, opened) in locked(&self.ports).iter().filter(|(port, _)| !listening.contains(port)) {
            opened.iter().for_each(AbortHandle::abort);
        }
        // A listener closes only as its task ends, and until then the router must know it as ours.
        while locked(&self.ports).iter().any(|(port, opened)| !listening.contains(port) && is_open(opened)) {
            tokio::task::yield_now().await;
        }
        locked(&self.ports).retain(|port, _| listening.contains(port));

        for &port in listening.range(FIRST_PORT..) {
            if !locked(&self.ports).contains_key(&port) {
                let opened = self.open(port).await.map_err(|error| self.warn_unless_brief(port, error)).ok();
                locked(&self.ports).insert(port, opened);
            }
        }
    }

    async fn open(self: &Arc<Self>, port: u16) -> Result<AbortHandle> {
        let count = locked(&self.ports).values().filter(|opened| is_open(opened)).count();
        ensure!(
            count < MOST_SERVERS,
            "{MOST_SERVERS} of its servers are open already. Stop one, and start this one again"
        );
        self.check_not_named(port).await?;
        let mut listeners = Vec::new();
        for address in LOCALHOST {
            match TcpListener::bind(SocketAddr::new(address, port)).await {
                Ok(listener) => listeners.push(listener),
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    bail!("another program has that port. Give the server another port")
                }
                // The machine may have no IPv6.
                Err(_) if address.is_ipv6() => {}
                Err(error) => return Err(error.into()),
            }
        }
        if port < FIRST_EPHEMERAL_PORT {
            self.log.record(SandboxEvent::DevServerOpened { port });
        }
        Ok(tokio::spawn(self.clone().serve(port, listeners)).abort_handle())
    }

    async fn check_not_named(&self, port: u16) -> Result<()> {
        let named_ports = self.named_ports.clone();
        let named = tokio::task::spawn_blocking(move || locked(&named_ports).ask()).await?;
        ensure!(
            !named.context("it is not known whether a preset names that port")?.contains(&port),
            "a preset, a remote server or a proxy has that port, so a key could be sent there. Give the server another port"
        );
        Ok(())
    }

    async fn serve(self: Arc<Self>, port: u16, listeners: Vec<TcpListener>) {
        let mut is_on_record = port < FIRST_EPHEMERAL_PORT;
        loop {
            let visitors = accept_some(&listeners).await;
            // After they have arrived, since a visitor may be a vault with a preset that was confirmed just now.
            if let Err(error) = self.check_not_named(port).await {
                return self.warn_once(port, &error);
            }
            if !is_on_record {
                self.log.record(SandboxEvent::DevServerOpened { port });
                is_on_record = true;
            }
            for visitor in visitors {
                let Ok(permit) = self.connections.clone().acquire_owned().await else { return };
                let servers = self.clone();
                tokio::spawn(async move {
                    let _ = servers.relay(visitor, port).await;
                    drop(permit);
                });
            }
        }
    }

    async fn relay(&self, mut visitor: TcpStream, port: u16) -> Result<()> {
        let mut server = self.connect_inside(port).await.context("the server has stopped")?;
        visitor.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut visitor, &mut server).await?;
        Ok(())
    }

    async fn connect_inside(&self, port: u16) -> Option<TcpStream> {
        for listener in self.own_servers.at_port(port) {
            // Which families a listener at every address takes depends on its options.
            let addresses =
                if listener.ip().is_unspecified() { LOCALHOST.to_vec() } else { vec![as_dialled(listener.ip())] };
            for address in addresses {
                let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
                if let Ok(socket) = socket_inside(&self.namespaces, family)
                    && let Ok(server) = socket.connect(SocketAddr::new(address, port)).await
                {
                    return Some(server);
                }
            }
        }
        None
    }

    fn warn_unless_brief(self: &Arc<Self>, port: u16, error: anyhow::Error) {
        if port < FIRST_EPHEMERAL_PORT {
            return self.warn_once(port, &error);
        }
        let servers = self.clone();
        tokio::spawn(async move {
            sleep(BRIEF).await;
            if matches!(locked(&servers.ports).get(&port), Some(None)) {
                servers.warn_once(port, &error);
            }
        });
    }

    fn warn_once(&self, port: u16, error: &anyhow::Error) {
        let mut warned_of = locked(&self.warned_of);
        if warned_of.len() < MOST_WARNINGS && warned_of.insert(port) {
            warn(format!("the command's server at port {port} cannot be reached from outside the sandbox: {error:#}"));
        }
    }
}

/// Waits for a connection, and takes those that wait behind it too.
async fn accept_some(listeners: &[TcpListener]) -> Vec<TcpStream> {
    loop {
        let visitors = poll_fn(|context| {
            let mut accepted = Vec::new();
            for listener in listeners {
                for _ in 0..ACCEPTED_AT_ONCE {
                    let Poll::Ready(result) = listener.poll_accept(context) else { break };
                    accepted.push(result);
                }
            }
            if accepted.is_empty() { Poll::Pending } else { Poll::Ready(accepted) }
        });
        let visitors: Vec<_> = visitors.await.into_iter().flatten().map(|(visitor, _)| visitor).collect();
        if !visitors.is_empty() {
            return visitors;
        }
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

fn is_open(port: &Option<AbortHandle>) -> bool {
    port.as_ref().is_some_and(|task| !task.is_finished())
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}
