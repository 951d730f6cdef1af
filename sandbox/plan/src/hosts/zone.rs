//! Where an address leads: to the internet, or to somewhere that trusts this machine.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::IpNet;

use super::host::is_loopback;

/// The first range that holds an address gives its zone.
const RANGES: [(&str, Zone); 21] = [
    ("127.0.0.0/8", Zone::ThisMachine),
    ("0.0.0.0/8", Zone::ThisMachine),
    ("169.254.0.0/16", Zone::LinkLocal),
    ("fe80::/10", Zone::LinkLocal),
    // The metadata services of Alibaba, Azure, Oracle, AWS and Google that are not at a link-local address.
    ("100.100.100.200/32", Zone::LinkLocal),
    ("168.63.129.16/32", Zone::LinkLocal),
    ("192.0.0.192/32", Zone::LinkLocal),
    ("fd00:ec2::/64", Zone::LinkLocal),
    ("fd20:ce::254/128", Zone::LinkLocal),
    ("10.0.0.0/8", Zone::Private),
    ("172.16.0.0/12", Zone::Private),
    ("192.168.0.0/16", Zone::Private),
    // Carrier-grade NAT, which Tailscale uses too.
    ("100.64.0.0/10", Zone::Private),
    // Reserved for protocols, and for benchmarks.
    ("192.0.0.0/24", Zone::Private),
    ("198.18.0.0/15", Zone::Private),
    // Multicast, the reserved block and broadcast.
    ("224.0.0.0/3", Zone::Private),
    ("0.0.0.0/0", Zone::Public),
    // Teredo's tunnels, and benchmarks.
    ("2001::/32", Zone::Private),
    ("2001:2::/48", Zone::Private),
    // Global unicast. All the rest of IPv6 is unique local, site-local, multicast or unassigned.
    ("2000::/3", Zone::Public),
    ("::/0", Zone::Private),
];
static PARSED_RANGES: LazyLock<[(IpNet, Zone); RANGES.len()]> =
    LazyLock::new(|| RANGES.map(|(range, zone)| (range.parse().expect("a range is valid"), zone)));
/// No IPv6 network of a site is larger. A VPN's interface may claim more.
const SITE_PREFIX: u8 = 48;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Public,
    Private,
    ThisMachine,
    /// Also a cloud's metadata service at any other address.
    LinkLocal,
}

/// One address of one of this machine's interfaces.
pub struct Interface {
    pub address: IpAddr,
    pub netmask: Option<IpAddr>,
    pub is_loopback: bool,
}

impl Zone {
    pub fn of(address: IpAddr, interfaces: &[Interface]) -> Self {
        let address = address.to_canonical();
        if is_loopback(address) {
            return Self::ThisMachine;
        }
        let zone = match embedded_ipv4(address) {
            Some(embedded) => Self::of(embedded.into(), interfaces),
            None => Self::by_range(address),
        };
        match zone {
            Self::LinkLocal => zone,
            _ if interfaces.iter().any(|interface| interface.answers_at(address)) => Self::ThisMachine,
            Self::Public if interfaces.iter().any(|interface| interface.is_neighbour_of(address)) => Self::Private,
            _ => zone,
        }
    }

    fn by_range(address: IpAddr) -> Self {
        PARSED_RANGES.iter().find(|(range, _)| range.contains(&address)).map_or(Self::Private, |(_, zone)| *zone)
    }

    /// Whether `range` lies within one of this zone's own ranges.
    pub(super) fn holds_all_of(self, range: &IpNet) -> bool {
        PARSED_RANGES.iter().any(|(own, zone)| *zone == self && own.contains(range))
    }

    /// Why a host in this zone is closed, if it is.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Public => "it is not among this run's hosts",
            Self::Private => "it is on a private network",
            Self::ThisMachine => "it is on this machine",
            Self::LinkLocal => "it is link-local or a cloud's metadata service, which can give out credentials",
        }
    }
}

impl Interface {
    /// The loopback interface answers at every address of its IPv4 networks.
    fn answers_at(&self, address: IpAddr) -> bool {
        self.address == address || (self.is_loopback && address.is_ipv4() && self.network().contains(&address))
    }

    /// IPv6 has no NAT, so the router and the printer at home have global addresses.
    fn is_neighbour_of(&self, address: IpAddr) -> bool {
        let network = self.network();
        address.is_ipv6() && network.prefix_len() >= SITE_PREFIX && network.contains(&address)
    }

    fn network(&self) -> IpNet {
        let network = self.netmask.and_then(|netmask| IpNet::with_netmask(self.address, netmask).ok());
        network.unwrap_or_else(|| self.address.into())
    }
}

/// The IPv4 address to which a gateway or a tunnel takes an IPv6 address.
fn embedded_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    let joined = |high: u16, low: u16| Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // NAT64.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] => joined(high, low),
        // 6to4.
        [0x2002, high, low, ..] => joined(high, low),
        // A site's own NAT64, and the "compatible" and "translated" forms. Their range is private in any case.
        [0x64, 0xff9b, 1, .., high, low] | [0, 0, 0, 0, 0 | 0xffff, 0, high, low] => {
            joined(high, low).filter(|embedded| Zone::by_range((*embedded).into()) != Zone::Public)
        }
        _ => None,
    }
}
