//! This side of the broker's resolver. A name leaves the machine only if the command may reach it unasked.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use channel::{Receiver, Sender};
use nix::sys::socket::{AddressFamily, SockType, SockaddrIn, bind, setsockopt, sockopt};
use protocol::caught::{FromResolver, LookupOutcome, QUERY_BYTES, ToResolver};
use sandbox::command::Namespaces;
use sandbox::network::name_exists;
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;

const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 53);
/// For a burst of queries. The kernel lowers it to what it allows.
const QUEUE_BYTES: usize = 4 << 20;
/// Each takes a thread.
const LOOKUPS_AT_ONCE: usize = 256;

/// Returns the broker's socket. A name for which `is_looked_up` is false gets an address, and is judged when it is dialled.
pub fn start(namespaces: &Namespaces, is_looked_up: impl Fn(&str) -> bool + Send + 'static) -> Result<OwnedFd> {
    let socket = std::net::UdpSocket::from(namespaces.socket(AddressFamily::Inet, SockType::Datagram, None)?);
    bind(socket.as_raw_fd(), &SockaddrIn::from(RESOLVER)).context("cannot start the sandbox's resolver")?;
    setsockopt(&socket, sockopt::RcvBuf, &QUEUE_BYTES)?;
    socket.set_nonblocking(true)?;
    let socket = Arc::new(UdpSocket::from_std(socket)?);

    let (broker, brokers_end) = UnixStream::pair()?;
    let (to_broker, from_broker) = channel::open(broker)?;
    tokio::spawn(pass_on_queries(socket.clone(), to_broker.clone()));
    tokio::spawn(serve_broker(socket, to_broker, from_broker, is_looked_up));
    Ok(brokers_end.into())
}

async fn pass_on_queries(socket: Arc<UdpSocket>, broker: Sender<ToResolver>) -> Result<()> {
    let mut buffer = [0; QUERY_BYTES];
    loop {
        let (length, from) = socket.recv_from(&mut buffer).await?;
        broker.send(&ToResolver::Query { from, datagram: buffer[..length].to_vec() })?.wait().await;
    }
}

async fn serve_broker(
    socket: Arc<UdpSocket>,
    to_broker: Sender<ToResolver>,
    mut from_broker: Receiver<FromResolver>,
    is_looked_up: impl Fn(&str) -> bool,
) -> Result<()> {
    let threads = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
    while let Some(message) = from_broker.receive().await? {
        let name = match message {
            FromResolver::LookUp { name } => name,
            FromResolver::Response { to, datagram } => {
                let _ = socket.send_to(&datagram, to).await;
                continue;
            }
        };
        let outcome = match is_looked_up(&name).then(|| threads.clone().try_acquire_owned()) {
            None => LookupOutcome::GiveAddress,
            Some(Err(_)) => LookupOutcome::TryAgain,
            Some(Ok(thread)) => {
                let to_broker = to_broker.clone();
                tokio::task::spawn_blocking(move || {
                    let _ = to_broker.send(&ToResolver::LookedUp { outcome: look_up(&name), name });
                    drop(thread);
                });
                continue;
            }
        };
        to_broker.send(&ToResolver::LookedUp { name, outcome })?;
    }
    Ok(())
}

fn look_up(name: &str) -> LookupOutcome {
    match name_exists(name) {
        Some(true) => LookupOutcome::GiveAddress,
        Some(false) => LookupOutcome::NoSuchName,
        None => LookupOutcome::TryAgain,
    }
}
