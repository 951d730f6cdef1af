//! The listeners that catch the command's connections to other hosts, and pass each to the broker with its destination.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockType};
use protocol::caught::{Caught, as_dialled};
use sandbox::command::Namespaces;
use sandbox::descriptors::send_with_byte;
use sandbox::network::{CallersSocket, Listeners, NetworkId};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixStream};
use tokio::time::sleep;

use crate::listener::callers::PAUSE_AFTER_FAILURE;

/// Connections at any port are led here. Like the web's, it is below 1024, where the command cannot listen.
const REDIRECTED_PORT: u16 = 1;
const WEB_PORTS: [u16; 2] = [80, 443];
const BACKLOG: u32 = 4096;
/// More than the backlog holds. Beyond that, they are connections that never came about.
const MOST_REDIRECTED: usize = 4 * BACKLOG as usize;
const CHECK_CONNECTING_EVERY: Duration = Duration::from_millis(5);

pub struct Catcher {
    /// A connection at one of these ports is caught by itself, whatever its address.
    pub ports: BTreeSet<u16>,
    pub network: NetworkId,
    /// The port that each connection in the backlog was meant for, by its source's port and the address that it dialled.
    redirected: Mutex<HashMap<(u16, IpAddr), u16>>,
    /// The machine's listeners, where there is no router to refuse a connection that finds none.
    outside: Option<Listeners>,
    broker: tokio::sync::Mutex<UnixStream>,
}

impl Catcher {
    /// Also returns the socket on which the broker gets the connections.
    pub fn start(
        namespaces: &Namespaces,
        mut ports: BTreeSet<u16>,
        outside: Option<Listeners>,
    ) -> Result<(Arc<Self>, OwnedFd)> {
        ports.extend(WEB_PORTS);
        ports.insert(REDIRECTED_PORT);
        let at_port = |port: &u16| {
            listen(namespaces, *port).with_context(|| format!("cannot listen at port {port} in the sandbox"))
        };
        let listeners = ports.iter().map(at_port).collect::<Result<Vec<_>>>()?;
        let (broker, brokers_end) = UnixStream::pair()?;
        let network = NetworkId::of(&listeners[0])?;
        let catcher = Arc::new(Self { ports, network, redirected: Mutex::default(), outside, broker: broker.into() });
        for listener in listeners {
            tokio::spawn(catcher.clone().accept(listener));
        }
        Ok((catcher, brokers_end.into_std()?.into()))
    }

    /// Connects the command's socket to this catcher. Returns what its own `connect` is to return.
    pub async fn redirect(&self, socket: &CallersSocket, destination: SocketAddr) -> nix::Result<()> {
        // A signal may have interrupted the call after it had worked, and the call is now repeated.
        if socket.peer_address().is_some_and(|peer| peer.port() == REDIRECTED_PORT) {
            return Ok(());
        }
        let catcher = SocketAddr::new(destination.ip(), REDIRECTED_PORT);
        let mut result = socket.connect(catcher);
        // This thread also accepts, so the entry is there in time.
        if let (Ok(()) | Err(Errno::EINPROGRESS), Some(source)) = (result, socket.local_address()) {
            let mut redirected = self.redirected();
            if redirected.len() >= MOST_REDIRECTED {
                redirected.clear();
            }
            redirected.insert((source.port(), as_dialled(destination.ip())), destination.port());
        }
        while socket.is_blocking() && matches!(result, Err(Errno::EINPROGRESS | Errno::EALREADY)) {
            if result == Err(Errno::EALREADY) {
                sleep(CHECK_CONNECTING_EVERY).await;
            }
            result = socket.connect(catcher);
        }
        result
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                // A failure closes this one connection.
                Ok((connection, source)) => drop(self.pass_on(connection, source).await),
                Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            }
        }
    }

    async fn pass_on(&self, connection: TcpStream, source: SocketAddr) -> Result<()> {
        let dialled = connection.local_addr()?;
        let mut destination = SocketAddr::new(dialled.ip().to_canonical(), dialled.port());
        if destination.port() == REDIRECTED_PORT
            && let Some(port) = self.redirected().remove(&(source.port(), destination.ip()))
        {
            destination.set_port(port);
        }
        // A client of localhost tries `::1` first, and has no reason to go on to 127.0.0.1 once it is connected.
        if destination.ip() == Ipv6Addr::LOCALHOST
            && self.outside.as_ref().is_some_and(|outside| !outside.has_one_for(destination))
        {
            destination.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // The broker may set no option.
        connection.set_nodelay(true)?;
        let descriptors = [connection.into_std()?.into()];
        let frame = protocol::frame::encode(&Caught { destination })?;
        let mut broker = self.broker.lock().await;
        broker.async_io(Interest::WRITABLE, || send_with_byte(&*broker, 0, &descriptors)).await?;
        Ok(broker.write_all(&frame).await?)
    }

    fn redirected(&self) -> MutexGuard<'_, HashMap<(u16, IpAddr), u16>> {
        self.redirected.lock().expect("a panic ends the process")
    }
}

/// At every address. An IPv6 socket takes IPv4 too, unless the kernel has no IPv6.
fn listen(namespaces: &Namespaces, port: u16) -> Result<TcpListener> {
    let (socket, address) = match socket_inside(namespaces, AddressFamily::Inet6) {
        Ok(socket) => (socket, IpAddr::from(Ipv6Addr::UNSPECIFIED)),
        Err(_) => (socket_inside(namespaces, AddressFamily::Inet)?, Ipv4Addr::UNSPECIFIED.into()),
    };
    socket.bind(SocketAddr::new(address, port))?;
    Ok(socket.listen(BACKLOG)?)
}

pub fn socket_inside(namespaces: &Namespaces, family: AddressFamily) -> Result<TcpSocket> {
    let socket = std::net::TcpStream::from(namespaces.socket(family, SockType::Stream, None)?);
    socket.set_nonblocking(true)?;
    Ok(TcpSocket::from_std_stream(socket))
}
