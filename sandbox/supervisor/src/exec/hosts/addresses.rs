//! A host's addresses, and where each leads from this machine.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use plan::hosts::{Host, Interface, Zone};
use protocol::limits::HOST_ADDRESSES;

/// A network that has a proxy may have no resolver, and every connection waits for this.
const LOOKUP_BEHIND_A_PROXY: Duration = Duration::from_secs(1);

/// Who looks a name up for the connection itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resolver {
    ThisMachine,
    /// The owner's proxy, which is given the name and may take any of its addresses.
    Proxy,
}

/// One place to which a connection could go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Candidate {
    /// `None` if it is not known here.
    pub address: Option<IpAddr>,
    pub zone: Zone,
}

pub async fn look_up(host: &Host, resolver: Resolver) -> Result<Vec<Candidate>> {
    let lookup = tokio::net::lookup_host((host.to_string(), 0));
    let found = match resolver {
        Resolver::ThisMachine => lookup.await?,
        Resolver::Proxy => match tokio::time::timeout(LOOKUP_BEHIND_A_PROXY, lookup).await {
            Ok(Ok(found)) => found,
            _ => {
                let zone = if host.is_private_name() { Zone::Private } else { Zone::Public };
                return Ok(vec![Candidate { address: None, zone }]);
            }
        },
    };
    let mut addresses = Vec::new();
    for address in found.map(|found| found.ip().to_canonical()) {
        if !addresses.contains(&address) && addresses.len() < HOST_ADDRESSES {
            addresses.push(address);
        }
    }
    with_zones(addresses)
}

/// The interfaces are read each time, since a laptop changes networks during a run.
pub fn with_zones(addresses: Vec<IpAddr>) -> Result<Vec<Candidate>> {
    let mut interfaces = Vec::new();
    for found in nix::ifaddrs::getifaddrs().context("this machine's own addresses cannot be read")? {
        if let Some(address) = found.address.and_then(ip_of) {
            let is_loopback = found.flags.contains(InterfaceFlags::IFF_LOOPBACK);
            interfaces.push(Interface { address, netmask: found.netmask.and_then(ip_of), is_loopback });
        }
    }
    let candidate = |address| Candidate { address: Some(address), zone: Zone::of(address, &interfaces) };
    Ok(addresses.into_iter().map(candidate).collect())
}

fn ip_of(address: SockaddrStorage) -> Option<IpAddr> {
    let ipv4 = address.as_sockaddr_in().map(|address| address.ip().into());
    ipv4.or_else(|| address.as_sockaddr_in6().map(|address| address.ip().into()))
}
