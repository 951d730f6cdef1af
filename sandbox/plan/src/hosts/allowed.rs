//! One `--allow-host`, and what it opens.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;

use super::host::{Host, is_below, is_loopback};
use super::zone::Zone;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AllowedHost {
    pattern: Pattern,
    /// `None` for every port.
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Pattern {
    /// All of loopback.
    Localhost,
    Name(String),
    /// Every name below this domain, and not the domain itself.
    Subdomains(String),
    Address(IpAddr),
    Range(IpNet),
}

impl AllowedHost {
    pub fn new(host: Host, port: u16) -> Self {
        Self { pattern: host.into(), port: Some(port) }
    }

    /// `None` for every port.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The one name that it stands for, if it is a name.
    pub fn name(&self) -> Option<&str> {
        if let Pattern::Name(name) = &self.pattern { Some(name) } else { None }
    }

    /// Whether it lists this name, on any port.
    pub fn lists(&self, name: &str) -> bool {
        match &self.pattern {
            Pattern::Name(own) => own == name,
            Pattern::Subdomains(domain) => is_below(name, domain),
            Pattern::Localhost | Pattern::Address(_) | Pattern::Range(_) => false,
        }
    }

    pub(super) fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    /// Whether its name opens `host`, if that leads into `zone`.
    ///
    /// Whoever runs a name's DNS chooses where it leads, and anybody may have a name below a shared domain. So the more
    /// a zone trusts this machine, the more exactly the owner must have spoken.
    pub(super) fn opens_name(&self, host: &Host, zone: Zone) -> bool {
        let is_exact = matches!(self.pattern, Pattern::Name(_));
        matches!(host, Host::Name(name) if self.lists(name))
            && match zone {
                Zone::Public => true,
                Zone::Private => is_exact,
                Zone::ThisMachine => is_exact && self.port.is_some(),
                Zone::LinkLocal => false,
            }
    }

    /// Whether it opens `address`, under whatever name. A wide range does not open this machine or a link-local address.
    pub(super) fn opens_address(&self, address: IpAddr, zone: Zone) -> bool {
        match &self.pattern {
            Pattern::Localhost => is_loopback(address),
            Pattern::Address(own) => *own == address,
            Pattern::Range(range) => {
                let lies_in_zone = zone.holds_all_of(range);
                range.contains(&address) && (matches!(zone, Zone::Public | Zone::Private) || lies_in_zone)
            }
            Pattern::Name(_) | Pattern::Subdomains(_) => false,
        }
    }
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains("://") {
            return Err("give the host alone, as in registry.example:8443, and not a URL");
        }
        if text.contains([',', ' ']) {
            return Err("give one host at a time");
        }
        let (pattern, port) = split_port(text)?;
        let parse_port = |port: &str| port.parse().ok().filter(|number| *number != 0 && !port.starts_with('+'));
        let port = port.map(|port| parse_port(port).ok_or("a port is a number from 1 to 65535")).transpose()?;
        Ok(Self { pattern: pattern.parse()?, port })
    }
}

/// An IPv6 address or range has a port only after brackets.
fn split_port(text: &str) -> Result<(&str, Option<&str>), &'static str> {
    if let Some(bracketed) = text.strip_prefix('[') {
        let (inside, rest) = bracketed.split_once(']').ok_or("its `]` is missing")?;
        let address = inside.split_once('/').map_or(inside, |(address, _)| address);
        address.parse::<Ipv6Addr>().map_err(|_| "brackets must hold an IPv6 address")?;
        return match rest.strip_prefix(':') {
            None if !rest.is_empty() => Err("only `:PORT` may follow its `]`"),
            port => Ok((inside, port)),
        };
    }
    match text.split_once(':') {
        Some((host, port)) if !port.contains(':') => Ok((host, Some(port))),
        _ => Ok((text, None)),
    }
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const WILDCARD: &str = "`*` can only stand before a domain, as in *.example.com";
        if let Some((address, _)) = text.split_once('/') {
            // The range's own parser would take 010.0.0.0, which other programs read as octal.
            let range = address.parse::<IpAddr>().ok().and_then(|_| text.parse::<IpNet>().ok());
            let range = range.ok_or("a `/` belongs only in a range of addresses, as in 10.1.0.0/16")?;
            let is_one_address = range.prefix_len() == range.max_prefix_len();
            return Ok(if is_one_address {
                Self::Address(range.addr().to_canonical())
            } else {
                Self::Range(range.trunc())
            });
        }
        match text.strip_prefix("*.").map(str::parse) {
            Some(Ok(Host::Name(domain))) => Ok(Self::Subdomains(domain)),
            _ if text.contains('*') || text.starts_with('.') => Err(WILDCARD),
            _ => text.parse::<Host>().map(Self::from),
        }
    }
}

impl From<Host> for Pattern {
    fn from(host: Host) -> Self {
        match host {
            Host::Name(name) if name == "localhost" => Self::Localhost,
            Host::Name(name) => Self::Name(name),
            Host::Address(address) => Self::Address(address),
        }
    }
}

/// As `--allow-host` takes it.
impl fmt::Display for AllowedHost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match &self.pattern {
            Pattern::Localhost => "localhost".to_owned(),
            Pattern::Name(name) => name.clone(),
            Pattern::Subdomains(domain) => format!("*.{domain}"),
            Pattern::Address(address) => address.to_string(),
            Pattern::Range(range) => range.to_string(),
        };
        match self.port {
            Some(port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Some(port) => write!(formatter, "{host}:{port}"),
            None => formatter.write_str(&host),
        }
    }
}
