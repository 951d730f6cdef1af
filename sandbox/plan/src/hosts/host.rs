//! A host as a program or the owner names it, in its one spelling.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

const NAME_BYTES: usize = 253;
const LABEL_BYTES: usize = 63;
/// Endings that the public DNS does not have.
const PRIVATE_DOMAINS: [&str; 7] = ["internal", "local", "localdomain", "lan", "home", "corp", "home.arpa"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Host {
    /// In lower case, with no dot at its end.
    Name(String),
    /// Never an IPv4 address in its IPv6 spelling.
    Address(IpAddr),
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if !name.is_ascii() {
            return Err("a name must be in ASCII, so give its xn-- form");
        }
        let is_label = |label: &str| {
            (1..=LABEL_BYTES).contains(&label.len())
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        if name.len() > NAME_BYTES || name.starts_with('-') || !name.split('.').all(is_label) {
            return Err("it is neither a host's name nor an address");
        }
        // Resolvers and proxies read 127.1, 0x7f000001 and 010.0.0.1 as addresses, and not all as the same one.
        if name.rsplit('.').next().is_some_and(is_number) {
            return Err("an IPv4 address must be four numbers up to 255, with no leading zero");
        }
        Ok(Self::Name(name))
    }
}

impl Host {
    /// The addresses of a host that needs no lookup. `None` for any other.
    pub fn fixed_addresses(&self) -> Option<Vec<IpAddr>> {
        match self {
            Self::Address(address) => Some(vec![*address]),
            Self::Name(_) => self.is_loopback().then(|| vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
        }
    }

    /// Whether its spelling alone says that it is loopback.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Address(address) => is_loopback(*address),
            Self::Name(name) => name == "localhost" || is_below(name, "localhost"),
        }
    }

    /// Whether it is a name that only a private network could resolve.
    pub fn is_private_name(&self) -> bool {
        let Self::Name(name) = self else { return false };
        !name.contains('.') || PRIVATE_DOMAINS.iter().any(|domain| is_below(name, domain))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

/// A connection to the unspecified address goes to loopback too.
pub(super) fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

pub(super) fn is_below(name: &str, domain: &str) -> bool {
    name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
}

fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}
