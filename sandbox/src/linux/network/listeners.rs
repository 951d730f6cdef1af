//! Where TCP servers listen, as sock_diag tells it. `/proc/net/tcp` would walk every connection of the machine.

use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use anyhow::Result;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};

use super::netlink;
use crate::linux::namespaces::Namespaces;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const TCP_LISTEN: u32 = 10;
/// The size of `inet_diag_sockid`, which a request for all sockets leaves empty.
const SOCKET_ID_BYTES: usize = 48;

/// The listeners of one network.
pub struct Listeners(Mutex<OwnedFd>);

impl Listeners {
    pub fn inside(namespaces: &Namespaces) -> Result<Self> {
        Ok(Self(namespaces.socket(AddressFamily::Netlink, SockType::Raw, Some(SockProtocol::NetlinkSockDiag))?.into()))
    }

    pub fn outside() -> Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC;
        Ok(Self(socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkSockDiag)?.into()))
    }

    /// Whether a connection to `address` would find a listener. It is false if the kernel does not tell.
    pub fn has_one_for(&self, address: SocketAddr) -> bool {
        self.addresses().unwrap_or_default().iter().any(|listener| {
            let is_at_every_address = listener.ip().is_unspecified() && (listener.is_ipv6() || address.is_ipv4());
            listener.port() == address.port() && (is_at_every_address || listener.ip() == address.ip())
        })
    }

    pub fn addresses(&self) -> nix::Result<Vec<SocketAddr>> {
        let socket = self.0.lock().expect("a panic ends the process");
        let of_family = |family: libc::c_int| {
            let kind = [family as u8, libc::IPPROTO_TCP as u8, 0, 0];
            let request = [&kind[..], &(1_u32 << TCP_LISTEN).to_ne_bytes(), &[0; SOCKET_ID_BYTES]].concat();
            netlink::request(&socket, SOCK_DIAG_BY_FAMILY, libc::NLM_F_DUMP, &request)
        };
        // The kernel may have no IPv6.
        let replies = [of_family(libc::AF_INET)?, of_family(libc::AF_INET6).unwrap_or_default()].concat();
        Ok(replies.iter().filter_map(|reply| local_address(reply)).collect())
    }
}

/// Of an `inet_diag_msg`.
fn local_address(reply: &[u8]) -> Option<SocketAddr> {
    let (&[family, _state, _timer, _retransmits, high, low, _, _], source) = reply.split_first_chunk()?;
    let address = match libc::c_int::from(family) {
        libc::AF_INET => IpAddr::from(*source.first_chunk::<4>()?),
        _ => IpAddr::from(*source.first_chunk::<16>()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_be_bytes([high, low])))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_server_is_listed_for_as_long_as_it_listens() {
        let listeners = Listeners::outside().unwrap();
        let server = TcpListener::bind("127.0.0.9:0").unwrap();
        let address = server.local_addr().unwrap();
        assert!(listeners.addresses().unwrap().contains(&address) && listeners.has_one_for(address));
        assert!(!listeners.has_one_for(SocketAddr::from(([127, 0, 0, 10], address.port()))));
        drop(server);
        assert!(!listeners.addresses().unwrap().contains(&address));
    }
}
