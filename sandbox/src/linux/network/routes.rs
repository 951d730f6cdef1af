//! The addresses and routes of a command's network, whose only device is its loopback.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use nix::sys::socket::{AddressFamily, SockProtocol, SockType};

use super::netlink::{attribute, request};
use crate::linux::namespaces::Namespaces;

/// The loopback has this number in every network namespace.
const LOOPBACK: [u8; 4] = 1_u32.to_ne_bytes();
const CREATE: libc::c_int = libc::NLM_F_CREATE | libc::NLM_F_ACK;

/// After this, a listener inside gets the connections to any address at its port, and can tell which was dialled.
///
/// The loopback also gets these two addresses. With only its usual ones, `getaddrinfo` takes the machine to be offline.
pub fn make_every_address_local(namespaces: &Namespaces, own_ipv4: Ipv4Addr, own_ipv6: Ipv6Addr) -> Result<()> {
    let socket = namespaces.socket(AddressFamily::Netlink, SockType::Raw, Some(SockProtocol::NetlinkRoute))?;
    set_up_family(&socket, own_ipv4.into()).context("cannot set up the sandbox's routes")?;
    // The kernel may have no IPv6, or have it switched off. Programs then find the same inside.
    let _ = set_up_family(&socket, own_ipv6.into());
    Ok(())
}

fn set_up_family(socket: &OwnedFd, own: IpAddr) -> nix::Result<()> {
    let (family, own) = match own {
        IpAddr::V4(own) => (libc::AF_INET as u8, own.octets().to_vec()),
        IpAddr::V6(own) => (libc::AF_INET6 as u8, own.octets().to_vec()),
    };
    let prefix_length = 8 * own.len() as u8;
    let ifaddrmsg = [[family, prefix_length, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE], LOOPBACK].concat();
    request(socket, libc::RTM_NEWADDR, CREATE, &[ifaddrmsg, attribute(libc::IFA_LOCAL, &own)].concat())?;

    // With no destination, the route is for every address.
    let (lengths_and_service, flags) = ([0; 3], [0; 4]);
    let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
    let rtmsg = [&[family][..], &lengths_and_service, &kind, &flags].concat();
    let route = [rtmsg, attribute(libc::RTA_OIF, &LOOPBACK), attribute(libc::RTA_PREFSRC, &own)].concat();
    request(socket, libc::RTM_NEWROUTE, CREATE, &route).map(drop)
}
